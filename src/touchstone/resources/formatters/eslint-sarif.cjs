// An ESLint formatter that writes SARIF, so that a repository needs no package for it.
const { pathToFileURL } = require("url");

module.exports = (files, context) => {
  const meta = (context && context.rulesMeta) || {};
  const rules = Object.entries(meta).map(([id, rule]) => ({
    id,
    shortDescription: { text: (rule && rule.docs && rule.docs.description) || "" },
  }));
  const results = files.flatMap((file) =>
    [...file.messages, ...(file.suppressedMessages || [])].map((problem) => ({
      ruleId: problem.ruleId || (problem.fatal ? "syntax-error" : "eslint"),
      level: problem.severity === 2 ? "error" : "warning",
      message: { text: problem.message },
      suppressions: problem.suppressions ? [{ kind: "inSource" }] : [],
      locations: [
        {
          physicalLocation: {
            artifactLocation: { uri: pathToFileURL(file.filePath).href },
            region: { startLine: problem.line },
          },
        },
      ],
    })),
  );
  return JSON.stringify({ version: "2.1.0", runs: [{ tool: { driver: { name: "ESLint", rules } }, results }] });
};
