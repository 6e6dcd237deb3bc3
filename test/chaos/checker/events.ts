import { type Effect, type Evidence, type Intent, keyOf, type Report } from './evidence.js';

/** Each sink gets every committed event and no other, under one id, and an account's first in commit order. */
export function checkEvents(
  evidence: Evidence,
  intents: Map<string, Intent>,
  effects: Map<string, Effect[]>,
  report: Report,
): void {
  const emitted = evidence.effects.filter(
    (effect) => effect.step !== 'credit' && intents.get(keyOf(effect))?.input.emit,
  );
  for (const [sink, deliveries] of Object.entries(evidence.deliveries)) {
    const ids = new Map<Effect, string>();
    const versions = new Map<string, number>();
    for (const delivery of deliveries) {
      const key = keyOf(delivery);
      const effect = effects
        .get(key)
        ?.find(({ step, version }) => step === delivery.step && version === delivery.version);
      if (!effect || (ids.get(effect) ?? delivery.eventId) !== delivery.eventId) {
        report('event-unwanted', key, `${sink} got a "${delivery.step}" that was not committed, or has two ids`);
      } else if (!ids.has(effect)) {
        ids.set(effect, delivery.eventId);
        if (effect.account === null) continue;
        const account = keyOf({ scope: effect.scope, id: effect.account });
        if (effect.version < (versions.get(account) ?? 0)) report('event-order', key, `${sink} got a later one first`);
        versions.set(account, effect.version);
      }
    }
    for (const effect of emitted) {
      if (!ids.has(effect)) report('event-lost', keyOf(effect), `${sink} never got its "${effect.step}"`);
    }
  }
}
