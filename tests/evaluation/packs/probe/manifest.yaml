name: probe
version: "1"
input_systems:
  - {name: model, type: [chat, local], required: false}
input_schema:
  - {name: do, type: string, required: true}
  - {name: target, type: string}
  - {name: bridge, type: string}
  - {name: port, type: integer}
  - {name: extra, type: object}
calibrates: right
resources: {memory_mb: 64, cpus: 1, pids: 32}
