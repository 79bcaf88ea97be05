"""Small Redmine exports."""

from eventlog import redmine
from tests.helpers import attr, issue, journal, move, steps

NOTE_WITH_ESCAPES = 'a "quoted" } ] { \\ \n end\\'


ISSUES = [
    issue(1, journal(1, 2, move(1, 5), notes=NOTE_WITH_ESCAPES), status=5),
    issue(2, journal(2, 3, attr("done_ratio", 0, 5))),
]


EXPECTED_ACTIVITIES = ["Raise Issue", "Take Note", "Close Issue", "Raise Issue", "Update Progress"]


DATABASE_TABLES = (
    "issues",
    "journals",
    "journal_details",
    "issue_statuses",
    "enumerations",
    "custom_fields",
)
CSV_TABLES = {
    "issues": "id,created_on,author_id,status_id\n1,2024-01-01 00:00:00,1,5\n",
    "journals": "id,journalized_id,journalized_type,created_on,user_id\n1,1,Issue,2024-01-02 00:00:00,2\n2,1,Contact,2024-01-02 00:00:00,2\n",
    "journal_details": "journal_id,property,prop_key,old_value,value\n1,attr,status_id,1,5\n2,attr,x,1,5\n",
}


def read_activities(source, **options):
    return steps(redmine.ISSUES.build(redmine.read(source, **{"closed_statuses": [5], **options})))


def write_files(path, files, suffix=".csv"):
    for name, text in files.items():
        (path / f"{name}{suffix}").write_text(text)
    return path
