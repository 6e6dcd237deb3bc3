import path = require('node:path');

const fromSource = path.basename(path.dirname(__dirname)) === 'src';

// CommonJS in both builds, because only that has one way to find itself.
export = path.join(__dirname, fromSource ? '../../dist/dashboard' : '../../dashboard');
