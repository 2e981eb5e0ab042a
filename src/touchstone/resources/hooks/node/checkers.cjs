// Knows the linters and type checkers that a test script may run too, and that a run of selected tests does not need.
'use strict';

const { existsSync, readFileSync, statSync } = require('fs');
const { dirname, join, resolve } = require('path');
const { entry } = require('./entry.cjs');

const LINTERS = new Set(['eslint', 'xo', 'standard', 'semistandard', 'ts-standard', 'oxlint', 'jshint', 'tslint', 'stylelint', 'tsd', 'knip', 'publint']);

/** Whether this process writes nothing that tests could read. */
function isOnlyChecking() {
  const name = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)\//.exec(entry)?.[1];
  const words = process.argv.slice(2);
  const has = (pattern) => words.some((word) => pattern.test(word));
  if (has(/^(--fix|--write|--apply|--stdin|--output|-[wo]$)/)) return false;
  if (name === 'prettier') return has(/^(--check|--list-different|-[cl])$/);
  if (name === '@biomejs/biome') return /^(check|lint|ci)$/.test(words[0]);
  if (!/\/(vue-)?tsc(\.js)?$/.test(entry)) return LINTERS.has(name);
  if (has(/^(-b|--build)$/) || /--noEmit false/i.test(words.join(' '))) return false;
  const project = words.findIndex((word) => /^(-p|--project)$/.test(word));
  if (has(/^--noEmit$/i)) return true;
  // With files on its command line, tsc ignores tsconfig.json.
  return project < 0 ? !words.length && emitsNothing(resolve('.')) : emitsNothing(resolve(words[project + 1] ?? '.'));
}

function emitsNothing(path, depth = 0) {
  if (depth > 8 || !existsSync(path)) return false;
  if (statSync(path).isDirectory()) return emitsNothing(join(path, 'tsconfig.json'), depth + 1);
  const text = readFileSync(path, 'utf8').replace(/("(?:[^"\\\n]|\\.)*")|\/\/.*|\/\*[^]*?\*\//g, '$1');
  const own = /"noEmit"\s*:\s*(\w+)/.exec(text);
  if (own) return own[1] === 'true';
  const base = /"extends"\s*:\s*"(\.[^"]*?)(?:\.json)?"/.exec(text);
  return Boolean(base) && emitsNothing(resolve(dirname(path), `${base[1]}.json`), depth + 1);
}

module.exports = { isOnlyChecking };
