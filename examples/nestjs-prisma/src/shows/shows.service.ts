import { ConflictException, Injectable, NotFoundException } from '@nestjs/common';
import type { BookingStatus } from '../generated/prisma/client.js';
import { PrismaService } from '../prisma/prisma.service.js';

@Injectable()
export class ShowsService {
  constructor(private readonly prisma: PrismaService) {}

  create(tenantId: string, title: string, seats: number) {
    return this.prisma.show.create({ data: { tenantId, title, seatsLeft: seats } });
  }

  async find(tenantId: string, id: string) {
    const show = await this.prisma.show.findUnique({ where: { id, tenantId }, include: { bookings: true } });
    if (!show) throw new NotFoundException('There is no such show.');
    return show;
  }

  book(tenantId: string, showId: string, seats: number, status: BookingStatus) {
    return this.prisma.$transaction(async (tx) => {
      const where = { id: showId, tenantId };
      if ((await tx.show.count({ where })) === 0) throw new NotFoundException('There is no such show.');
      const taken = await tx.show.updateMany({
        where: { ...where, seatsLeft: { gte: seats } },
        data: { seatsLeft: { decrement: seats } },
      });
      if (taken.count === 0) throw new ConflictException('There are not that many seats left.');
      return tx.booking.create({ data: { showId, seats, status } });
    });
  }

  confirm(bookingId: string) {
    return this.prisma.booking.update({ where: { id: bookingId, status: 'HELD' }, data: { status: 'CONFIRMED' } });
  }

  release(bookingId: string) {
    return this.prisma.$transaction(async (tx) => {
      const booking = await tx.booking.update({
        where: { id: bookingId, status: 'HELD' },
        data: { status: 'RELEASED' },
      });
      await tx.show.update({ where: { id: booking.showId }, data: { seatsLeft: { increment: booking.seats } } });
      return booking;
    });
  }
}
