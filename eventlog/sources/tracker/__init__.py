"""What all issue trackers share: activities, statuses, due dates and checks."""
