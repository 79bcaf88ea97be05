"""The frames of one partition of cases, and the operations that all later layers apply to them."""
