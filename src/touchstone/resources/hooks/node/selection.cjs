// The tests to run, from the file that pipeline/runners/hooks.py describes. Without one, every test is selected.
'use strict';

const source = process.env.TOUCHSTONE_SELECTION;
const isPartial = Boolean(source);
const { times, files } = isPartial ? JSON.parse(require('fs').readFileSync(source, 'utf8')) : { times: 1, files: {} };
const names = new Map(Object.entries(files).map(([file, each]) => [file, each && new Set(each)]));

const hasFile = (file) => !isPartial || names.has(file);
const has = (file, name) => !isPartial || names.get(file) === null || Boolean(names.get(file)?.has(name));
const namesIn = (file) => files[file] ?? [];
const scripts = Object.keys(files).filter((file) => !file.endsWith('.py'));

/**
 * A pattern for runners that select by name, which also keeps to the `existing` one. It may match more tests than
 * were selected, so results are filtered too.
 */
function namePattern(selectedFiles, existing) {
  if (selectedFiles.some((file) => files[file] === null)) return existing;
  const choices = selectedFiles.flatMap(namesIn).map((name) =>
    name
      .replace(/( \(\d+\))+$|<anonymous>/, '\0')
      .replace(/[\\^$*+?()[\]{}|]/g, '\\$&')
      // A name may have lost the path of the repository, which the runner's name for it still has.
      .replace(/\S+/g, (word) => (/[./]/.test(word) ? '\\S+' : word))
      .replaceAll(' > ', '(?: > | )')
      .replace(/\ufffd/g, '.')
      .replace('\0', '(?: \\(\\d+\\))*'),
  );
  return `^(?=[^]*?(?:${existing ?? ''}))(?:[^]*\\s)?(?:${choices.join('|')})\\s*$`;
}

/** Runs this process again for all but the last repeat, which is left to the caller. */
function repeatProcess() {
  if (times === 1 || process.env.TOUCHSTONE_REPEATED) return;
  process.env.TOUCHSTONE_REPEATED = '1';
  const argv = [...process.execArgv, ...process.argv.slice(1)];
  for (let count = 1; count < times; count++) {
    // A crash leaves no report, and may take long.
    if (require('child_process').spawnSync(process.execPath, argv, { stdio: 'ignore' }).signal) break;
  }
}

module.exports = { has, hasFile, isPartial, namePattern, namesIn, repeatProcess, scripts, times };
