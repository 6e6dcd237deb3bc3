import { DEBIT } from '../contestants/commands.js';
import type { Answer, HttpClient } from '../harness/http-client.js';
import type { Debit } from './workload.js';

export function postDebit(client: HttpClient, { requestId, walletId, amount }: Debit): Promise<Answer> {
  return client.post(`/v1/commands/${DEBIT}`, requestId, { walletId, amount });
}

/** Calls that throw on any answer but the right one. */
export function callsOf(client: HttpClient): Record<'post' | 'lookUp', (debit: Debit) => Promise<void>> {
  return {
    async post(debit) {
      const { status, body } = await postDebit(client, debit);
      if (status !== 200 && status !== 202) throw new Error(`A POST was answered with ${status}: ${body}`);
    },
    async lookUp({ requestId }) {
      const { body } = await client.get(`/v1/requests/${requestId}`);
      if (!body.includes(requestId) || !body.includes('"succeeded"')) throw new Error(`A look-up gave ${body}`);
    },
  };
}
