import { Controller, Module, Post, Req } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Idempotent, OncewardModule, transactionOf } from 'onceward/nestjs';
import { OrdersModule } from './shop.js';

@Controller('notes')
class NotesController {
  @Post()
  @Idempotent({ scope: (request: { headers: Record<string, string> }) => request.headers['x-user'], transaction: true })
  async add(@Req() request: object) {
    const { client } = transactionOf(request);
    await client.query("insert into parcels values (gen_random_uuid(), 'new')");
    await client.query("insert into effects values ('note')");
  }
}

@Module({ imports: [OncewardModule.forRoot({ app: { name: 'shop' } }), OrdersModule], controllers: [NotesController] })
export class AppModule {}

export async function main() {
  const nest = await NestFactory.create(AppModule, { logger: ['error'] });
  await nest.enableShutdownHooks().listen(0, '127.0.0.1');
  console.log(await nest.getUrl());
}
