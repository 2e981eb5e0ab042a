audit_name: Licences
assessor: The test suite
assessed_utc: "2026-12-01T00:00:00Z"
responses:
  licence: {level: A, evidence: Each repository has an MIT licence file.}
