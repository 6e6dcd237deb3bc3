import { expect, test } from 'vitest';
import { isNodeFailure } from '../../../src/adapters/postgres/faults.js';

test.for([
  ['a node that refuses connections', '08006', 'adaptive_executor.c', true],
  ['a node that dies during a statement', 'XX000', 'remote_commands.c', true],
  ['a unique violation on a node', '23505', 'remote_commands.c', false],
  ["a foreign server of the user's", '08001', 'connection.c', false],
])('whether %s is the failure of a node of Citus', ([, code, file, expected]) => {
  expect(isNodeFailure({ code, file })).toBe(expected);
});
