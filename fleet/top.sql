-- The functions that cost the most by themselves, over all recordings.
WITH costs AS (
    SELECT samples.event, coalesce(symbols.name, 'unknown') AS symbol, coalesce(dsos.short_name, 'unknown') AS dso,
        count(*) AS samples, sum(samples.period) AS period, count(DISTINCT samples.recording_id) AS recordings
    FROM samples
    LEFT JOIN symbols ON symbols.recording_id = samples.recording_id AND symbols.id = samples.symbol_id
    LEFT JOIN dsos ON dsos.recording_id = samples.recording_id AND dsos.id = samples.dso_id
    GROUP BY 1, 2, 3
)
SELECT event, round(100.0 * period / sum(period) OVER (PARTITION BY event), 2) AS share, samples, period,
    recordings, dso, symbol
FROM costs
ORDER BY event, period DESC, symbol, dso
