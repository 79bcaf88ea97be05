"""A log in the forms that other tools take."""
