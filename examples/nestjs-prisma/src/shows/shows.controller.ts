import { Body, Controller, Get, Param, ParseUUIDPipe, Post } from '@nestjs/common';
import { Idempotent } from 'onceward/nestjs';
import { z } from 'zod';
import { type SignedIn, TenantId } from '../auth/api-key.guard.js';
import { ZodPipe } from '../zod.pipe.js';
import { ShowsService } from './shows.service.js';

const newBooking = z.object({ seats: z.int32().positive() });
const newShow = newBooking.extend({ title: z.string().min(1).max(200) });

// Every effect of these routes is in the database, so each commits together with its stored answer.
@Idempotent({ scope: (request: SignedIn) => request.tenantId, transaction: true })
@Controller('shows')
export class ShowsController {
  constructor(private readonly shows: ShowsService) {}

  @Post()
  create(@TenantId() tenantId: string, @Body(new ZodPipe(newShow)) body: z.infer<typeof newShow>) {
    return this.shows.create(tenantId, body.title, body.seats);
  }

  @Get(':id')
  find(@TenantId() tenantId: string, @Param('id', ParseUUIDPipe) id: string) {
    return this.shows.find(tenantId, id);
  }

  @Post(':id/bookings')
  book(
    @TenantId() tenantId: string,
    @Param('id', ParseUUIDPipe) id: string,
    @Body(new ZodPipe(newBooking)) body: z.infer<typeof newBooking>,
  ) {
    return this.shows.book(tenantId, id, body.seats, 'CONFIRMED');
  }
}
