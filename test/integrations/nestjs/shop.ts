// An app as a team would write it. Tests run it from source, and as `tsc` builds it.
import { Body, Controller, Headers, Injectable, Module, Post } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { defineCommand, defineMachine, defineTransition, defineWorkflow, type Once, reject } from 'onceward';
import { InjectOnce, OnceCommands, OncewardExceptionFilter } from 'onceward/nestjs';
import { z } from 'zod';

export const TABLES = `create table effects (what text);
  create table parcels (id text primary key, status text not null, version integer not null default 0)`;

const parcels = pgTable('parcels', {
  id: text().primaryKey(),
  status: text().notNull(),
  version: integer().notNull().default(0),
});
const parcel = defineMachine({
  name: 'parcel',
  table: parcels,
  id: parcels.id,
  state: parcels.status,
  version: parcels.version,
  transitions: { ship: { from: ['new'], to: 'shipped' } },
});

@Injectable()
export class Prices {
  // A service that commands depend on may itself inject `Once`.
  constructor(@InjectOnce() readonly once: Once) {}

  of(sku: string): number {
    if (sku === 'gone') throw reject('SOLD_OUT', 'It is sold out.');
    return 5;
  }
}

@OnceCommands()
export class OrderCommands {
  constructor(private readonly prices: Prices) {}

  readonly place = defineCommand({
    name: 'place',
    input: z.object({ sku: z.string() }),
    handle: async ({ input, client }) => {
      await client.query('insert into effects values ($1)', [input.sku]);
      return { price: this.prices.of(input.sku) };
    },
  });

  readonly remind = defineWorkflow({
    name: 'remind',
    input: z.object({ sku: z.string() }),
    handle: async ({ input, step }) => {
      await step.sleep('a day', 86_400_000);
      await step.transaction('note', async ({ client }) => {
        await client.query('insert into effects values ($1)', [`reminded of ${this.prices.of(input.sku)}`]);
      });
    },
  });

  readonly ship = defineTransition({
    name: 'ship',
    input: z.object({ id: z.string() }),
    machine: parcel,
    event: 'ship',
    id: ({ id }) => id,
    decide: () => ({ postage: this.prices.of('postage') }),
  });
}

@Controller('orders')
export class OrdersController {
  constructor(
    private readonly commands: OrderCommands,
    @InjectOnce() private readonly once: Once,
    private readonly prices: Prices,
  ) {}

  @Post()
  async place(@Headers('idempotency-key') requestId: string, @Body() body: { sku: string }) {
    const receipt = await this.once.submit(this.commands.place, body, { requestId, waitMs: 20_000 });
    const price: number | undefined = receipt.result?.price;
    // @ts-expect-error The result has no such field.
    receipt.result?.colour;
    return { price };
  }

  @Post('quote')
  quote(@Body() body: { sku: string }) {
    return this.prices.of(body.sku);
  }
}

@Module({
  controllers: [OrdersController],
  providers: [Prices, OrderCommands, { provide: APP_FILTER, useClass: OncewardExceptionFilter }],
  exports: [OrderCommands],
})
export class OrdersModule {}
