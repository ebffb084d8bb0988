-- Each function's share of the processes that ran one build, beside its share of those that ran another.
-- `builds` has the two rows ('old', BUILD_ID) and ('new', BUILD_ID); the start of an id will do.
WITH processes AS (
    SELECT DISTINCT samples.recording_id, samples.pid, builds.side
    FROM samples
    JOIN dsos ON dsos.recording_id = samples.recording_id AND dsos.id = samples.dso_id
    JOIN builds ON dsos.build_id LIKE builds.build_id || '%'
), costs AS (
    SELECT samples.event, coalesce(symbols.name, 'unknown') AS symbol,
        sum(CASE WHEN processes.side = 'old' THEN samples.period ELSE 0 END) AS old_period,
        sum(CASE WHEN processes.side = 'new' THEN samples.period ELSE 0 END) AS new_period
    FROM samples
    JOIN processes ON processes.recording_id = samples.recording_id AND processes.pid = samples.pid
    LEFT JOIN symbols ON symbols.recording_id = samples.recording_id AND symbols.id = samples.symbol_id
    GROUP BY 1, 2
), shares AS (
    SELECT event, symbol,
        100.0 * old_period / nullif(sum(old_period) OVER (PARTITION BY event), 0) AS old_share,
        100.0 * new_period / nullif(sum(new_period) OVER (PARTITION BY event), 0) AS new_share
    FROM costs
)
SELECT event, round(new_share - old_share, 2) AS growth, round(old_share, 2) AS old_share,
    round(new_share, 2) AS new_share, symbol
FROM shares
WHERE old_share IS NOT NULL AND new_share IS NOT NULL
ORDER BY event, growth DESC, symbol
