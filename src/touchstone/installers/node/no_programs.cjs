// Loaded into a package manager while it has the network. Whatever their options say, npm and Yarn run the `prepare`
// script of a git dependency, and some versions that of a linked folder. Here every program but git is `true`.
const { ChildProcess } = require("child_process");
const { basename } = require("path");

const start = ChildProcess.prototype.spawn;
const environment = Object.entries(process.env).map(([name, value]) => `${name}=${value}`);

ChildProcess.prototype.spawn = function (options) {
  if (basename(options.file) !== "git") {
    return start.call(this, { ...options, file: "true", args: ["true"], envPairs: environment });
  }
  // A cloned dependency's settings can name variables, and its folder can be on PATH.
  const quiet = ["GIT_TERMINAL_PROMPT=0", "GIT_SSH_COMMAND=ssh -oBatchMode=yes"];
  return start.call(this, { ...options, file: "git", envPairs: [...environment, ...quiet] });
};

// Yarn 2 and later reads these two from its settings, which can name a variable in one spelling only.
for (const name of ["HTTP_PROXY", "HTTPS_PROXY"]) {
  const address = process.env[name] || process.env[name.toLowerCase()];
  if (address) process.env[name] = address;
}
