plan_name: Prüfung
access_tier: black_box
seed: 41
systems:
  bot: {type: chat, params: {temperature: 0.5, name: "größer"}}
packs:
  - id: probe
    image: touchstone-test-probe:1
    systems: {model: bot}
    params: {do: rows, extra: {10: 1.0e+22, 9: [null, true]}}
    replicates: 2
