import type { ServerResponse } from 'node:http';
import { Catch, HttpException, Logger, type ArgumentsHost, type ExceptionFilter } from '@nestjs/common';
import { BaseExceptionFilter, type HttpAdapterHost } from '@nestjs/core';
import { throwError } from 'rxjs';
import { errorAnswer } from 'txbound/adapter';

/** Nest picks a filter with `instanceof`, and these errors share no class: they may be MySQL's, or wrapped in any other. */
class DatabaseFailure {
  static [Symbol.hasInstance](error: unknown): boolean {
    return errorAnswer(error) !== undefined;
  }
}

/** Answers the errors of txbound and of MySQL, with nothing of their messages. */
@Catch(DatabaseFailure)
export class DatabaseErrorFilter implements ExceptionFilter {
  readonly #logger = new Logger('txbound');
  readonly #adapterHost: HttpAdapterHost;

  constructor(adapterHost: HttpAdapterHost) {
    this.#adapterHost = adapterHost;
  }

  catch(error: unknown, host: ArgumentsHost): unknown {
    const { status, headers, body, worthLogging } = errorAnswer(error)!;
    if (worthLogging) this.#logger.error(error);

    // A global filter also serves microservices and GraphQL, and each has its own way to fail.
    if (host.getType() === 'rpc') return throwError(() => ({ status: 'error', ...body }));
    const exception = new HttpException(body, status);
    if (host.getType() !== 'http') throw exception;

    const adapter = this.#adapterHost.httpAdapter;
    const response = host.switchToHttp().getResponse<{ raw?: ServerResponse } & ServerResponse>();
    const raw = response.raw ?? response;
    // Ending a response that has started would pass part of a body off as the whole.
    if (raw.headersSent) return void (raw.writableEnded || raw.destroy());
    for (const [name, value] of Object.entries(headers)) raw.setHeader(name, value);
    return new BaseExceptionFilter(adapter).catch(exception, host);
  }
}
