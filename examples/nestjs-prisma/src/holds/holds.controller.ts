import { Body, Controller, Get, HttpCode, NotFoundException, Param, Post, Put } from '@nestjs/common';
import type { Once } from 'onceward';
import { InjectOnce } from 'onceward/nestjs';
import type { z } from 'zod';
import { TenantId } from '../auth/api-key.guard.js';
import { HoldsCommands, type newHold } from './holds.commands.js';

/** The caller chooses a hold's id, which is also the id of its request in the tenant's scope. */
@Controller('holds')
export class HoldsController {
  constructor(
    @InjectOnce() private readonly once: Once,
    private readonly commands: HoldsCommands,
  ) {}

  @Put(':id')
  @HttpCode(202)
  async start(@TenantId() scope: string, @Param('id') requestId: string, @Body() body: z.infer<typeof newHold>) {
    await this.once.submit(this.commands.hold, body, { requestId, scope });
    return this.find(scope, requestId);
  }

  @Get(':id')
  async find(@TenantId() scope: string, @Param('id') requestId: string) {
    const record = await this.once.lookup(this.commands.hold, requestId, { scope });
    if (!record) throw new NotFoundException('There is no such hold.');
    return { status: record.status, payBy: record.suspended?.until, booking: record.result, error: record.error };
  }

  /** The payment may still lose to the deadline, so the caller reads the hold to learn how it ended. */
  @Post(':id/payment')
  @HttpCode(202)
  async pay(@TenantId() scope: string, @Param('id') requestId: string) {
    await this.find(scope, requestId);
    await this.once.sendSignal(this.commands.hold, 'paid', null, { requestId, scope });
    return this.find(scope, requestId);
  }
}
