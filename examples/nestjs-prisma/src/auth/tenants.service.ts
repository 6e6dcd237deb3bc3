import { createHash, randomBytes } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { PrismaService } from '../prisma/prisma.service.js';

const hashOf = (key: string) => createHash('sha256').update(key).digest('hex');

@Injectable()
export class TenantsService {
  constructor(private readonly prisma: PrismaService) {}

  /** Gives the new tenant's API key, of which only the hash is stored. */
  async create(id: string): Promise<string> {
    const key = randomBytes(24).toString('base64url');
    await this.prisma.tenant.create({ data: { id, keyHash: hashOf(key) } });
    return key;
  }

  findByKey(key: string) {
    return this.prisma.tenant.findUnique({ where: { keyHash: hashOf(key) } });
  }
}
