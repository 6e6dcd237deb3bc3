import { expect, test } from 'vitest';
import { idsIn } from '../../src/request/pasted.js';

test.for([
  'pay\u200b-7',
  '\u202apay-7\u202c',
  '\u200epay-7\u200f',
  '“pay-7”',
  '‘pay-7’',
  'pay-7",',
  '"request_id": "pay-7",',
  '\t pay-7 \t',
  '\ufeffpay-7\r\n',
])('%j stands for pay-7', (pasted) => {
  expect(idsIn(pasted).at(-1)).toBe('pay-7');
});

test('text is tried as it is first, since an id may hold quotes and spaces', () => {
  expect(idsIn(' "a b",')).toEqual([' "a b",', '"a b",', 'a b']);
  expect(idsIn('\u200b')).toEqual(['\u200b']);
});
