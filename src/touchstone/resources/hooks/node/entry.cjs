// The real path of the script that this process runs, or nothing.
'use strict';

try {
  exports.entry = require.resolve(require('path').resolve(process.argv[1]));
} catch {
  exports.entry = '';
}
