import { checkAccounts, checkMoney } from './accounts.js';
import { checkBulk } from './bulk.js';
import { checkDrafts } from './drafts.js';
import { checkEvents } from './events.js';
import { type Evidence, groupBy, keyOf, type Report, type Violation } from './evidence.js';
import { checkAnswers, checkEnding, checkExpiry, checkGuard, checkSteps } from './requests.js';
import { checkThrottles } from './throttles.js';
import { checkTicks } from './ticks.js';
import { checkWaiter } from './waits.js';

/** Judges a campaign. This folder imports nothing from outside itself. */
export function check(evidence: Evidence): Violation[] {
  const violations: Violation[] = [];
  const report: Report = (rule, subject, detail) => void violations.push({ rule, subject, detail });
  const intents = new Map(evidence.intents.map((intent) => [keyOf(intent), intent]));
  const effects = groupBy(evidence.effects, keyOf);
  const bookings = groupBy(evidence.bookings, keyOf);
  const marks = groupBy(evidence.marks, keyOf);

  for (const [key, intent] of intents) {
    const traces = { effects: effects.get(key) ?? [], bookings: bookings.get(key) ?? [] };
    checkEnding(intent, evidence.saidAbsent.has(key), report);
    checkAnswers(intent, report);
    checkExpiry(intent, evidence.resultMs, report);
    if (intent.kind === 'guard.park' || intent.kind === 'guard.rerun') checkGuard(intent, traces, report);
    else if (intent.kind.startsWith('wait')) {
      checkWaiter(intent, traces, marks, report);
      // Its only call is its compensation.
      checkSteps(intent, { ...traces, bookings: [] }, report);
    } else checkSteps(intent, traces, report);
  }
  for (const traces of [effects, bookings]) {
    for (const key of traces.keys()) if (!intents.has(key)) report('stray', key, 'took effect, and was never sent');
  }
  for (const { mark, expected, answer } of evidence.misfits) {
    const fate = answer ?? (evidence.quarantined.has(mark) ? 'quarantine' : 'no trace');
    if (fate !== expected) report('misfit', mark, `should have met ${expected}, and met ${fate}`);
  }
  for (const effect of evidence.effects) {
    if (effect.tenant && effect.tenant !== effect.scope)
      report('wrong-tenant', keyOf(effect), `was written as the tenant ${effect.tenant}`);
  }
  checkDrafts(evidence.intents, report);
  checkBulk(evidence, report);
  checkAccounts(evidence, intents, report);
  checkMoney(evidence, bookings, report);
  checkEvents(evidence, intents, effects, report);
  checkThrottles(evidence.throttling, report);
  checkTicks(evidence.ticking, report);
  return violations;
}
