-- The Redmine activity table as an analyst would write it for DuckDB.
WITH closed AS (SELECT id, id::VARCHAR AS text FROM issue_statuses WHERE is_closed),
issue_journals AS NOT MATERIALIZED (SELECT * FROM journals WHERE journalized_type = 'Issue'),
changes AS MATERIALIZED (
    SELECT j.journalized_id AS case_id, j.created_on, j.user_id, j.id AS journal_id, d.id AS detail_id,
        CASE
            WHEN property = 'attr' THEN CASE prop_key
                WHEN 'status_id' THEN CASE
                    WHEN old_value IN ($closed) AND value NOT IN ($closed) THEN 100
                    WHEN value IN ($closed) AND old_value NOT IN ($closed) THEN 1000
                    ELSE 900 END
                WHEN 'assigned_to_id' THEN $assignment WHEN 'done_ratio' THEN 500
                WHEN 'fixed_version_id' THEN 330 WHEN 'priority_id' THEN 320
                WHEN 'project_id' THEN 300 WHEN 'tracker_id' THEN 310 WHEN 'category_id' THEN 340
                WHEN 'start_date' THEN 360 WHEN 'due_date' THEN 370 WHEN 'estimated_hours' THEN 380
                WHEN 'subject' THEN 390 WHEN 'description' THEN 390 ELSE 490 END
            WHEN property = 'cf' THEN 400
            WHEN property = 'attachment' THEN CASE WHEN value <> '' THEN 410 ELSE 420 END
            WHEN property = 'relation' THEN CASE WHEN value <> '' THEN 430 ELSE 440 END
            ELSE 490 END::SMALLINT AS sorting,
        CASE WHEN property = 'cf' THEN 'cf_' || prop_key ELSE prop_key END AS changed_attr,
        CASE WHEN shown THEN old_value END AS changed_from,
        CASE WHEN shown THEN value END AS changed_to
    FROM (
        SELECT *, CASE property
            WHEN 'attr' THEN prop_key IN ('status_id', 'assigned_to_id', 'done_ratio',
                'fixed_version_id', 'priority_id', 'project_id', 'tracker_id', 'category_id',
                'parent_id', 'child_id', 'author_id', 'start_date', 'due_date', 'estimated_hours',
                'is_private')
            WHEN 'cf' THEN prop_key IN ($not_text)
            ELSE property = 'relation' END AS shown
        FROM journal_details
    ) d JOIN issue_journals j ON j.id = d.journal_id
),
history AS (
    SELECT case_id, bool_or(sorting = 1000) AS closes,
        arg_min(changed_from IN ($closed), (created_on, journal_id, detail_id)) AS starts_closed
    FROM changes WHERE sorting IN (100, 900, 1000) GROUP BY case_id
),
born_closed AS (
    SELECT i.id, i.author_id, i.created_on,
        CASE WHEN h.closes THEN i.created_on ELSE i.closed_on END AS closed_at
    FROM issues i LEFT JOIN history h ON h.case_id = i.id
    WHERE coalesce(h.starts_closed, i.status_id IN (SELECT id FROM closed))
),
events AS (
    SELECT * FROM changes
    UNION ALL SELECT id, created_on, author_id, 0, 0, 0, NULL, NULL, NULL FROM issues
    UNION ALL SELECT id, closed_at, CASE WHEN closed_at = created_on THEN author_id END,
        0, 0, 1000, NULL, NULL, NULL FROM born_closed WHERE closed_at IS NOT NULL
    UNION ALL SELECT journalized_id, created_on, user_id, id, 0, 200, NULL, NULL, NULL
        FROM issue_journals WHERE notes <> ''
)
SELECT case_id, $activity AS activity, created_on AS timestamp, user_id AS "user",
    changed_attr, changed_from, changed_to
FROM events
ORDER BY case_id, created_on, journal_id, sorting, detail_id
