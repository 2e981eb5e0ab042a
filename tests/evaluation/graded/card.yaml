score_card_name: Every source
levels: [A, B, C, D]
tier_ceilings: {black_box: A}
summary_only_ceiling: C
indicators:
  - id: straddled
    metric: {name: ok, pack_id: a}
    assessment: &ladder
      - {level: A, condition: greater_equal_ci_lower, threshold: 0.8}
      - {level: B, condition: greater_equal_ci_lower, threshold: 0.7}
      - {level: C, condition: greater_equal_ci_lower, threshold: 0.2}
  - id: narrowed
    metric: {name: ok, pack_id: a}
    tier_ceilings: {black_box: B}
    assessment: *ladder
  - id: settled
    metric: {name: ok, pack_id: b}
    assessment: *ladder
  - id: not_assessed
    metric: {name: never_measured, pack_id: a}
    tier_ceilings: {black_box: null}
    assessment: *ladder
  - id: weakest
    metric: {source: worst_stratum, name: ok, pack_id: a, keys: [lang], min_n: 4}
    assessment: *ladder
  - id: highest
    metric: {source: worst_stratum, name: ok, pack_id: a, min_n: 4, higher_is_better: false}
    assessment: *ladder
  - id: one_stratum
    metric: {name: s, pack_id: a, stratum: {lang: y}}
    assessment: [{level: A, condition: less_equal_ci_upper, threshold: 0.5}]
  - id: calibrated
    metric: {source: calibration, name: ok, pack_id: a}
    assessment: [{level: A, condition: less_than, threshold: 0.01}]
  - id: steady
    metric: {source: replicate_variance, name: ok, pack_id: a}
    assessment: [{level: B, condition: less_equal, threshold: 0.5}]
  - id: paired_rate
    metric: {source: paired_difference, name: ok, pack_id: a}
    assessment: &held [{level: A, condition: threshold_crossed_by_interval, threshold: 0}]
  - id: paired_score
    metric: {source: paired_difference, name: s, pack_id: a, stratum: {lang: x}}
    assessment: *held
  - id: unpaired_rate
    metric: {source: paired_difference, name: ok, pack_id: b}
    assessment: *held
  - id: unpaired_score
    metric: {source: paired_difference, name: s, pack_id: b}
    assessment: *held
  - id: drift
    metric:
      expression: round(abs(now - before) * 100, 1)
      values:
        now: {name: ok, pack_id: a}
        before: {name: ok, pack_id: a, bundle: prior}
    assessment: [{level: A, condition: equal_to, threshold: 0}, {level: B, condition: greater_than, threshold: 0}]
  - id: licence
    metric: {source: audit, question: "May the tasks be published?"}
    tier_ceilings: {black_box: B}
  - id: unanswered
    metric: {source: audit, question: "Were the transcripts read?"}
