import { defineApp, webhookSink } from 'onceward';
import { cancelOrder, createOrder, order, payOrder, shipOrder } from './orders.js';
import { routes } from './routes.js';
import { creditWallet, debitWallet, openWallet, transfer, wallet } from './wallets.js';

const commands = [openWallet, creditWallet, debitWallet, transfer, createOrder, payOrder, shipOrder, cancelOrder];

const { EVENTS_URL: url, EVENTS_SECRET: secret = '' } = process.env;

export default defineApp({
  name: 'orders',
  commands,
  // The callers here are each tenant's own servers. If yours are end users, do not expose wallet.credit.
  expose: commands,
  machines: [order, wallet],
  migrations: new URL('./migrations', import.meta.url),
  drizzle: { casing: 'snake_case' },
  sinks: url ? [webhookSink({ url, secret })] : [],
  routes,
  examples: [
    { title: 'Open a wallet', send: openWallet, requestId: 'open-1', input: { walletId: 'w1' } },
    { title: 'Fund it', send: creditWallet, requestId: 'fund-1', input: { walletId: 'w1', amount: 1000 } },
    {
      title: 'Create an order',
      send: createOrder,
      requestId: 'create-1',
      input: { orderNo: 'A-1', walletId: 'w1', amount: 250 },
    },
    { title: 'Pay it', send: payOrder, requestId: 'pay-1', input: { orderNo: 'A-1' } },
    {
      title: 'Pay it again: the first answer is replayed',
      send: payOrder,
      requestId: 'pay-1',
      input: { orderNo: 'A-1' },
    },
    { title: 'Look the payment up by its request_id', lookup: 'pay-1' },
    { title: 'The wallet was debited once', get: '/wallets/w1' },
  ],
});
