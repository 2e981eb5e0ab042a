// A module loading hook that hands Vitest's main class, which not every version exports, to vitest.cjs.
'use strict';

function expose(url, loaded) {
  if (!url.includes('/node_modules/vitest/dist/') || loaded.format !== 'module') return loaded;
  const source = Buffer.from(loaded.source).toString();
  if (!/^(class Vitest |var Vitest = class)/m.test(source)) return loaded;
  return { ...loaded, source: `${source}\n;process.emit('touchstone:vitest', Vitest);` };
}

exports.expose = expose;
exports.load = async (url, context, next) => expose(url, await next(url, context));
