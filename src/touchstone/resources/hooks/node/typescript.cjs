// Spares `tsc --noEmit` the declaration files that have passed before, which are often most of its work.
//
// A whole check that passes leaves a record of the files that it read. While only ordinary modules differ from those,
// a check with --skipLibCheck shows as much. It is believed only when it passes; otherwise the whole check runs.
// tsc's own --incremental would not do: it misses errors, as when a file stops declaring a global.
'use strict';

const fs = require('fs');
const { join, resolve } = require('path');
const { entry } = require('./entry.cjs');

const RECORDS = 'TOUCHSTONE_TYPE_RECORDS';
const TRIAL = 'TOUCHSTONE_TYPE_TRIAL';
const records = process.env[RECORDS];
const { readFileSync } = fs;
const DECLARATIONS = /\.d\.([^/]+\.)?[cm]?ts$/;
const OUTPUT_BYTES = 256 * 2 ** 20;

const digestOf = (content) => require('crypto').createHash('sha256').update(content).digest('hex');

/** An ordinary module declares nothing for files that do not import it. */
function describe(path, content) {
  const text = /\.[cm]?[jt]sx?$/.test(path) && !DECLARATIONS.test(path) && !path.includes('/node_modules/') ? String(content) : '';
  const code = text.replace(/\/\*[^]*?\*\//g, '');
  const isOrdinary = /^(import\s|export\s)/m.test(code) && !/\bdeclare\s+(global|module)\b/.test(text);
  return { digest: digestOf(content), isOrdinary };
}

/** Gives an object that gets each file which this process goes on to read. */
function watchReads() {
  const files = {};
  fs.readFileSync = function (path, ...rest) {
    const content = readFileSync.call(this, path, ...rest);
    if (typeof path === 'string') files[resolve(path)] = describe(resolve(path), content);
    return content;
  };
  return files;
}

/** The arguments that say what is checked. Undefined if there is one whose effect is not known. */
function checkedProject() {
  const words = process.argv.slice(2);
  const options = [];
  let project = '.';
  while (words.length) {
    const word = words.shift();
    if (/^(-p|--project)$/.test(word)) project = words.shift() ?? '.';
    else if (word === '--tsBuildInfoFile') words.shift();
    else if (/^--(pretty|incremental)$/.test(word)) words.splice(0, /^(true|false)$/.test(words[0]) ? 1 : 0);
    else if (/^--(allowJs|checkJs|strict)$/.test(word)) options.push(word);
    else if (word !== '--noEmit') return undefined;
  }
  return ['-p', resolve(project, project.endsWith('.json') ? '' : 'tsconfig.json'), ...options];
}

const isUnchanged = (before, now) => before?.digest === now?.digest;
const isHarmless = (before, now) => isUnchanged(before, now) || Boolean(now?.isOrdinary && (!before || before.isOrdinary));

/** From the output of --explainFiles: each file of the program, with those that import it. */
function importersIn(explanation) {
  const importers = new Map();
  let current;
  for (const line of explanation.split('\n').filter(Boolean)) {
    const importer = /^\s.* from file '(.*?)'(?: |$)/.exec(line);
    if (importer) current.push(resolve(importer[1]));
    else if (/^\S/.test(line)) importers.set(resolve(line), (current = []));
  }
  return importers;
}

/** Whether only ordinary modules have changed, and only ordinary modules lead to them. */
function keepsDeclarations(before, now, importers) {
  const paths = Object.keys({ ...before, ...now });
  const affected = new Set(paths.filter((path) => !isUnchanged(before[path], now[path])));
  for (const path of affected) {
    if (!(now[path]?.isOrdinary && isHarmless(before[path], now[path]) && importers.has(path))) return false;
    for (const importer of importers.get(path)) affected.add(importer);
  }
  return importers.size > 0 && [...importers.keys()].every((path) => path in now);
}

function passesWithoutDeclarations(project, before) {
  if (!Object.keys(before).every((path) => isHarmless(before[path], describe(path, readFileSync(path))))) return false;
  const folder = fs.mkdtempSync(join(require('os').tmpdir(), 'tsc-'));
  try {
    // A new file for the build's information keeps the project's own from being read or written.
    const fresh = ['--incremental', '--tsBuildInfoFile', join(folder, 'new.tsbuildinfo')];
    const words = [entry, ...project, '--noEmit', '--skipLibCheck', '--explainFiles', ...fresh];
    const env = { ...process.env, [TRIAL]: join(folder, 'reads.json') };
    const options = { env, encoding: 'utf8', maxBuffer: OUTPUT_BYTES };
    const done = require('child_process').spawnSync(process.execPath, [...process.execArgv, ...words], options);
    return done.status === 0 && keepsDeclarations(before, JSON.parse(readFileSync(env[TRIAL])), importersIn(done.stdout));
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** A project that skips declarations itself has nothing to gain. One that augments a module may not import it. */
function isWorthKeeping(files) {
  const paths = Object.keys(files);
  const has = (path, pattern) => pattern.test(readFileSync(path, 'utf8'));
  const skips = (path) => path.endsWith('.json') && has(path, /^[^/\n]*"skipLibCheck"\s*:\s*true/m);
  const augments = (path) => !path.includes('/node_modules/') && has(path, /\bdeclare\s+module\s*['"][^*'"]*['"]/);
  return paths.some((path) => DECLARATIONS.test(path)) && !paths.some(skips) && !paths.some(augments);
}

/** Whatever goes wrong here, such as a file that is gone, the check runs as it was written. */
function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

function check() {
  if (process.env[TRIAL]) {
    const files = watchReads();
    return process.on('exit', () => fs.writeFileSync(process.env[TRIAL], JSON.stringify(files)));
  }
  const project = require('./checkers.cjs').isOnlyChecking() && checkedProject();
  if (!project) return;
  const record = join(records, `${digestOf(JSON.stringify([entry, process.cwd(), project]))}.json`);
  if (attempt(() => passesWithoutDeclarations(project, JSON.parse(readFileSync(record))))) process.exit(0);
  const files = watchReads();
  process.on('exit', (code) =>
    attempt(() => {
      fs.rmSync(record, { force: true });
      if (code !== 0 || !isWorthKeeping(files)) return;
      fs.mkdirSync(records, { recursive: true });
      fs.writeFileSync(record, JSON.stringify(files));
    }),
  );
}

/** For a test runner that starts tsc itself, after it has hidden the hooks from its children. */
function followSpawns() {
  if (!records) return;
  const processes = require('child_process');
  const { spawn } = processes;
  processes.spawn = function (...values) {
    const [program, words, options] = values;
    if (!/(^|\/)tsc$/.test(program) || !Array.isArray(words)) return spawn.apply(this, values);
    const env = { ...(options?.env ?? process.env), [RECORDS]: records };
    env.NODE_OPTIONS = `${env.NODE_OPTIONS ?? ''} --require ${JSON.stringify(__filename)}`;
    return spawn.call(this, program, words, { ...options, env });
  };
  require('module').syncBuiltinESMExports();
}

if (records && /\/typescript\/(bin\/tsc|lib\/tsc\.js)$/.test(entry) && require('worker_threads').isMainThread) attempt(check);

module.exports = { followSpawns };
