import type { Charge, ChargeRequest, Provider } from './provider.js';

const KEY_LIFE_MS = 24 * 3_600_000;

export interface BookedCharge extends Charge, ChargeRequest {
  idempotencyKey: string;
  at: Date;
}

/** A provider for trying the app in one process. Its books are in memory, and it declines cards that begin with "bad". */
export class StandInProvider implements Provider {
  readonly charges: BookedCharge[] = [];

  async charge({ request, idempotencyKey, now }: Parameters<Provider['charge']>[0]): Promise<Charge> {
    let charge = this.charges.find(
      (each) => each.idempotencyKey === idempotencyKey && now.getTime() - each.at.getTime() < KEY_LIFE_MS,
    );
    if (!charge) {
      const status = request.card.startsWith('bad') ? 'declined' : 'paid';
      charge = { ...request, id: `charge-${this.charges.length + 1}`, status, idempotencyKey, at: now };
      this.charges.push(charge);
    }
    return { id: charge.id, status: charge.status };
  }

  async find(reference: string): Promise<Charge | undefined> {
    const charge = this.charges.find((each) => each.reference === reference);
    return charge && { id: charge.id, status: charge.status };
  }
}
