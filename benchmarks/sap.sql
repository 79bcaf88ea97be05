-- Purchase to pay as an analyst would write it for DuckDB, for keys that are already padded.
WITH header AS MATERIALIZED (
    SELECT MANDANT, OBJECTID, CHANGENR, USERNAME,
        strptime(UDATE || UTIME, '%Y%m%d%H%M%S') AT TIME ZONE $zone AS happened
    FROM CDHDR WHERE OBJECTCLAS = 'EINKBELEG'
),
changes AS MATERIALIZED (
    SELECT MANDANT AS MANDT, OBJECTID AS EBELN, CHANGENR, USERNAME, happened, TABNAME, TABKEY, FNAME,
        nullif(trim(VALUE_OLD), '') AS changed_from, nullif(trim(VALUE_NEW), '') AS changed_to, sorting
    FROM (
        SELECT *, CASE
            WHEN CHNGIND = 'I' THEN CASE WHEN FNAME = 'KEY' AND TABNAME IN ('EKKO', 'EKPO') THEN 10 END
            WHEN CHNGIND <> 'U' THEN NULL
            WHEN TABNAME = 'EKPO' THEN CASE FNAME
                WHEN 'NETPR' THEN 210 WHEN 'MENGE' THEN 200 WHEN 'ELIKZ' THEN 250
                WHEN 'LOEKZ' THEN CASE trim(VALUE_NEW) WHEN 'L' THEN 310 WHEN 'S' THEN 300 WHEN '' THEN 50 END
                WHEN 'LGORT' THEN 220 WHEN 'ABSKZ' THEN 240 WHEN 'EREKZ' THEN 260 END
            WHEN TABNAME = 'EKKO' THEN CASE FNAME
                WHEN 'FRGZU' THEN 410 WHEN 'FRGKE' THEN 400 WHEN 'ZTERM' THEN 120
                WHEN 'WAERS' THEN 110 WHEN 'LIFNR' THEN 100 END
            WHEN TABNAME = 'EKET' AND FNAME = 'EINDT' THEN 230 END::SMALLINT AS sorting
        FROM CDPOS WHERE OBJECTCLAS = 'EINKBELEG'
    ) JOIN header USING (MANDANT, OBJECTID, CHANGENR)
    WHERE sorting IS NOT NULL
),
items AS MATERIALIZED (
    SELECT p.MANDT, p.EBELN, p.EBELP, p.MANDT || '_' || p.EBELN || '_' || p.EBELP AS case_id,
        coalesce(own.happened, whole.happened, strptime(k.AEDAT, '%Y%m%d') AT TIME ZONE $zone) AS created,
        coalesce(own.USERNAME, whole.USERNAME, k.ERNAM) AS creator,
        coalesce(own.CHANGENR, whole.CHANGENR, '') AS creation
    FROM EKPO p JOIN EKKO k USING (MANDT, EBELN)
    LEFT JOIN (FROM changes WHERE sorting = 10 AND TABNAME = 'EKKO') whole
        ON whole.MANDT = p.MANDT AND whole.EBELN = p.EBELN
    LEFT JOIN (FROM changes WHERE sorting = 10 AND TABNAME = 'EKPO') own
        ON own.MANDT = p.MANDT AND own.EBELN = p.EBELN AND own.TABKEY[14:18] = p.EBELP
    WHERE k.BSTYP = 'F'
),
events AS (
    SELECT case_id, created AS happened, creator, '' AS CHANGENR, 10::SMALLINT AS sorting, '' AS origin,
        NULL AS FNAME, NULL AS changed_from, NULL AS changed_to FROM items
    UNION ALL
    SELECT case_id, happened, USERNAME, CHANGENR, sorting, TABKEY, FNAME, changed_from, changed_to
    FROM changes c JOIN items i ON c.MANDT = i.MANDT AND c.EBELN = i.EBELN AND c.TABKEY[14:18] = i.EBELP
    WHERE sorting <> 10 AND TABNAME <> 'EKKO'
    UNION ALL
    SELECT case_id, happened, USERNAME, CHANGENR, sorting, TABKEY, FNAME, changed_from, changed_to
    FROM changes JOIN items USING (MANDT, EBELN)
    WHERE sorting <> 10 AND TABNAME = 'EKKO'
        AND (created < happened OR (created = happened AND creation <= CHANGENR))
    UNION ALL
    SELECT DISTINCT case_id, strptime(CPUDT || CPUTM, '%Y%m%d%H%M%S') AT TIME ZONE $zone, ERNAM, '',
        CASE VGABE WHEN '1' THEN CASE SHKZG WHEN 'S' THEN 510 ELSE 520 END
            WHEN '2' THEN CASE SHKZG WHEN 'S' THEN 600 ELSE 610 END
            WHEN '3' THEN 620 ELSE 500 END::SMALLINT, GJAHR || BELNR, NULL, NULL, NULL
    FROM EKBE JOIN items USING (MANDT, EBELN, EBELP) WHERE VGABE IN ('1', '2', '3', '9')
)
SELECT case_id, $activity AS activity, happened AS timestamp, creator AS "user",
    FNAME AS changed_attr, changed_from, changed_to
FROM events
ORDER BY case_id, happened, CHANGENR, sorting, origin
