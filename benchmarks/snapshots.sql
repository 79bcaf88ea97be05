-- A row for each update to ordered events, by window functions.
WITH compared AS MATERIALIZED (
    SELECT *, row_number() OVER in_order AS place, lag(state) OVER in_order AS old_state,
        lag(priority) OVER in_order AS old_priority, lag(assignee) OVER in_order AS old_assignee,
        lag(updated_by) OVER in_order AS old_user
    FROM snapshots
    WINDOW in_order AS (PARTITION BY number ORDER BY updated_at, sequence)
),
events AS (
    SELECT number, updated_at, updated_by, place, 0 AS sorting,
        NULL AS changed_attr, NULL AS changed_from, NULL AS changed_to
    FROM compared WHERE place = 1
    UNION ALL
    SELECT number, updated_at, updated_by, place, 1000, NULL, NULL, NULL
    FROM compared WHERE place = 1 AND state = 'Closed'
    UNION ALL
    SELECT number, updated_at, updated_by, place, 320, 'priority_id', old_priority, priority
    FROM compared WHERE place > 1 AND priority IS DISTINCT FROM old_priority
    UNION ALL
    SELECT number, updated_at, updated_by, place, 350, 'assigned_to_id', old_assignee, assignee
    FROM compared WHERE place > 1 AND assignee IS DISTINCT FROM old_assignee
    UNION ALL
    SELECT number, updated_at, updated_by, place,
        CASE WHEN state = 'Closed' THEN 1000 WHEN old_state = 'Closed' THEN 100 ELSE 900 END,
        'status_id', old_state, state
    FROM compared WHERE place > 1 AND state IS DISTINCT FROM old_state
    UNION ALL
    SELECT number, updated_at, updated_by, place, 490, NULL, NULL, NULL
    FROM compared WHERE place > 1 AND updated_by IS NOT NULL AND updated_by IS DISTINCT FROM old_user
        AND state IS NOT DISTINCT FROM old_state AND priority IS NOT DISTINCT FROM old_priority
        AND assignee IS NOT DISTINCT FROM old_assignee
)
SELECT number AS case_id, $activity AS activity, updated_at AS timestamp, updated_by AS "user",
    changed_attr, changed_from, changed_to
FROM events ORDER BY number, place, sorting
