import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '@txbound/servers';
import { firstValueFrom, from } from 'rxjs';
import { afterCommit, currentTransaction, withRequest, withRollback, withTransaction } from 'txbound';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { insert, startRequest } from '../express/support.js';
import { eventually, failure, gate, mode, useDatabase } from '../support/database.js';
import { VERSIONS } from './versions.js';

const t = useDatabase();

describe.each(VERSIONS)('Nest %i', (major, nest) => {
  const { Catch, Controller, Get, Inject, Injectable, Module, Param, Post, Res, Test, UseGuards } = nest;
  const { getDatabaseToken, InjectDatabase, SlowDependency, Transactional, TxboundModule } = nest;

  const optionsWith = (options) => ({ url: t.schema.url, mode, onEvent() {}, graceMs: 0, ...options });
  const database = (options) => TxboundModule.forRoot(optionsWith(options));
  const compile = (metadata) =>
    Test.createTestingModule(metadata)
      .setLogger({ log() {}, error() {}, warn() {} })
      .compile();

  async function start(metadata) {
    const context = await (await compile(metadata)).init();
    onTestFinished(() => context.close());
    return context;
  }

  @Injectable()
  class Items {
    constructor(@InjectDatabase() readonly db) {}

    @Transactional()
    async add(...ids) {
      for (const id of ids) await insert(this.db, id);
      return this.db.snapshot().holders[0];
    }
  }

  test('is the version under test', () => expect(parseInt(nest.version)).toBe(major));

  describe.each(['Express', 'Fastify'])('on %s', (platform) => {
    async function serve({ imports = [database()], providers = [], controllers }, prepare) {
      const module = await compile({ imports, controllers, providers: [Items, ...providers] });
      const app = module.createNestApplication(new nest[`${platform}Adapter`](), { forceCloseConnections: !prepare });
      onTestFinished(() => app.close());
      prepare?.(app);
      await app.listen(0, '127.0.0.1');
      const url = await app.getUrl();
      const headers = { connection: 'close' };
      return {
        app,
        url,
        db: app.get(getDatabaseToken()),
        fetch: (path, init) => fetch(url + path, { redirect: 'manual', headers, ...init }),
      };
    }

    @Controller('shops/:shop')
    class Shop {
      constructor(readonly items: Items) {}

      @Post('items/:id')
      @Transactional()
      async add(@Param('id') id) {
        const holder = await this.items.add(id);
        if (id === '13') throw new nest.ConflictException();
        return holder;
      }

      @Get('json')
      @Transactional()
      async json() {
        await this.items.add(1);
        return { ok: true };
      }

      @Get('file')
      @Transactional()
      async file() {
        await this.items.add(1);
        return new nest.StreamableFile(Readable.from(['a', 'b']));
      }

      @Get('redirect')
      @nest.Redirect('/next')
      @Transactional()
      async redirect() {
        await this.items.add(1);
      }

      @Get('by-hand')
      async byHand(@Res() res) {
        await this.items.add(1);
        res.send('sent');
      }

      @Get('observable')
      @Transactional()
      observable() {
        return from(Promise.resolve());
      }

      @Get('duplicate')
      duplicate() {
        return this.items.add(1, 1);
      }
    }

    test('a handler commits or rolls back as one, under the names of its route and request', async () => {
      const server = await serve({ controllers: [Shop] }, (app) => app.setGlobalPrefix('api'));
      const headers = { 'x-request-id': `'*/ r-1`, 'content-type': 'application/json', connection: 'close' };
      const post = (id) => server.fetch(`/api/shops/a/items/${id}?x=1`, { method: 'POST', headers, body: '{}' });
      expect(await (await post(1)).json()).toMatchObject({
        name: 'Shop.add',
        route: 'POST /api/shops/:shop/items/:id',
        requestId: `'*/ r-1`,
      });
      expect((await post(13)).status).toBe(409);
      expect(await t.ids()).toEqual([1]);
    });

    test.each([
      ['json', 200],
      ['file', 200],
      ['redirect', 302],
      ['by-hand', 200],
    ])('a failed COMMIT is an error under %s', async (path, status) => {
      const proxy = await t.proxy();
      const server = await serve({ imports: [database({ url: proxy.url })], controllers: [Shop] });
      for (const [fault, code, ids] of [
        [{ errno: 3100 }, 'DATABASE_ERROR', []],
        ['lose-reply', 'COMMIT_UNKNOWN', [1]],
      ]) {
        proxy.inject(/^COMMIT/, fault);
        const response = await server.fetch(`/shops/a/${path}`);
        expect([response.status, (await response.json()).code, await t.ids()]).toEqual([500, code, ids]);
        expect([response.headers.get('retry-after'), response.headers.get('location')]).toEqual([null, null]);
      }
      await t.rows('DELETE FROM items');
      expect((await server.fetch(`/shops/a/${path}`)).status).toBe(status);
      expect(await t.ids()).toEqual([1]);
    });

    test('a guard that finds the pool exhausted gives a 503, and has the name of its route', async () => {
      @Injectable()
      class Auth {
        constructor(@InjectDatabase() readonly db) {}
        canActivate = () => this.db.query('SELECT 1');
      }
      const server = await serve(
        { imports: [database({ poolSize: 1, acquireTimeoutMs: 1000 })], providers: [Auth], controllers: [Shop] },
        (app) => app.useGlobalGuards(app.get(Auth)),
      );
      const { opened, open } = gate();
      const holder = server.db.withConnection(() => server.db.query('SELECT 1').then(() => opened));
      const response = await server.fetch('/shops/a/json');
      expect([response.status, response.headers.get('retry-after'), await response.json()]).toEqual([
        503,
        '1',
        { statusCode: 503, code: 'POOL_TIMEOUT', message: 'The service is busy. Try again shortly.' },
      ]);
      expect(server.db.snapshot().routes.map(({ route }) => route)).toContain('GET /shops/:shop/json');
      open();
      await holder;
    });

    test("the application's own filter comes first", async () => {
      @Catch()
      class Own {
        catch(error, host) {
          host
            .switchToHttp()
            .getResponse()
            .status(409)
            .send([error.code, nest.httpAnswerFor(error).status]);
        }
      }
      const server = await serve({ providers: [{ provide: nest.APP_FILTER, useClass: Own }], controllers: [Shop] });
      expect(await (await server.fetch('/shops/a/duplicate')).json()).toEqual(['ER_DUP_ENTRY', 500]);
    });

    test('a failure after the response has started cuts it', async () => {
      @Controller()
      class Streams {
        constructor(readonly items: Items) {}
        @Get()
        async get(@Res() res) {
          (res.raw ?? res).write('started');
          await this.items.add(1, 1);
        }
      }
      const server = await serve({ controllers: [Streams] });
      // With `connection: close`, fetch takes any end of the connection for the end of the body.
      expect(await failure(fetch(server.url).then((response) => response.text()))).toBeInstanceOf(TypeError);
    });

    test('a success that starts inside a transaction is cut, and nothing commits', async () => {
      const errors = [];
      @Controller()
      class Early {
        constructor(readonly items: Items) {}
        @Get(':status/:readOnly')
        async get(@Param() { status, readOnly }, @Res() res) {
          const work = async () => {
            if (readOnly === 'false') await this.items.add(Number(status));
            res.status(Number(status)).send('sent');
          };
          await withTransaction(work, { readOnly }).catch((error) => errors.push(error));
        }
      }
      const server = await serve({ controllers: [Early] });
      expect(await failure(server.fetch('/200/false'))).toBeInstanceOf(TypeError);
      expect(await (await server.fetch('/200/true')).text()).toBe('sent');
      expect((await server.fetch('/409/false')).status).toBe(409);
      await eventually(t.ids).toEqual([409]);
      expect(errors).toMatchObject([{ code: 'TX_PROPAGATION', message: expect.stringContaining('began to answer') }]);
    });

    test('a server that starts inside withRollback commits nothing', async () => {
      await withRollback(async () => {
        const server = await serve({ controllers: [Shop] });
        expect((await server.fetch('/shops/a/json')).status).toBe(200);
        expect((await server.db.query('SELECT id FROM items'))[0]).toEqual([{ id: 1 }]);
      });
      expect(await t.ids()).toEqual([]);
    });

    test('an Observable is refused', async () => {
      const server = await serve({ controllers: [Shop] });
      expect((await (await server.fetch('/shops/a/observable')).json()).code).toBe('TX_PROPAGATION');
      expect((await failure(server.app.get(Shop).observable())).message).toMatch(/lastValueFrom/);
    });

    test.each([
      ['@Res()', Res(), Get()],
      ['@Res()', Res({ passthrough: true }), Get()],
      ['@Next()', nest.Next(), Get()],
      ['@Sse()', nest.Query(), nest.Sse()],
    ])('a handler with %s is refused at start-up', async (culprit, parameter, route) => {
      class Base {
        @route
        @Transactional()
        async answer(@parameter _value) {}
      }
      @Controller()
      class Early extends Base {}
      expect((await failure(serve({ controllers: [Early] }))).message).toContain(`Early.answer uses ${culprit}`);
    });

    test('route, guard and Swagger decorators work in every order', async () => {
      const orders = (rest) =>
        rest.length ? rest.flatMap((one) => orders(rest.filter((o) => o !== one)).map((o) => [one, ...o])) : [[]];
      const canActivate = (context) => context.switchToHttp().getRequest().query.key === 'yes';
      const controllers = orders([0, 1, 2, 3]).map((order, index) => {
        const all = [Transactional(), Get(':id'), UseGuards({ canActivate }), nest.ApiOperation({ summary: 'Find' })];
        const [a, b, c, d] = order.map((at) => all[at]);
        @Controller(`order${index}`)
        class Ordered {
          @a
          @b
          @c
          @d
          async find(@Param('id') id: string) {
            return [id, currentTransaction().name];
          }
        }
        return Ordered;
      });
      const server = await serve({ controllers });
      const { paths } = nest.SwaggerModule.createDocument(server.app, new nest.DocumentBuilder().build());
      expect(controllers).toHaveLength(24);
      for (const index of controllers.keys()) {
        expect((await server.fetch(`/order${index}/7`)).status).toBe(403);
        expect(await (await server.fetch(`/order${index}/7?key=yes`)).json()).toEqual(['7', 'Ordered.find']);
        expect(paths[`/order${index}/{id}`].get).toMatchObject({ summary: 'Find', parameters: [{ name: 'id' }] });
      }
    });

    /** Each request inserts a row and then waits for the gate. */
    function waitingController(opened) {
      @Controller()
      class Waiting {
        arrived = 0;
        hooks = 0;
        constructor(readonly items: Items) {}

        @Get()
        @Transactional()
        async get() {
          const id = ++this.arrived;
          await this.items.add(id);
          await opened;
          await this.items.add(-id);
          afterCommit(() => sleep(50).then(() => this.hooks++));
        }
      }
      return Waiting;
    }

    test('200 clients that leave mid-request leave nothing borrowed, and no work half done', async () => {
      const { opened, open } = gate();
      const Waiting = waitingController(opened);
      const server = await serve({ imports: [database({ acquireTimeoutMs: 60_000 })], controllers: [Waiting] });
      const clients = Array.from({ length: 200 }, () => startRequest(server.url));
      await eventually(() => server.app.get(Waiting).arrived).toBe(200);
      clients.forEach((hangUp) => hangUp());
      await eventually(() => new Promise((done) => server.app.getHttpServer().getConnections((_, n) => done(n)))).toBe(
        0,
      );
      open();
      await eventually(() => server.db.snapshot()).toMatchObject({ holders: [], waiters: [] });
      expect(await t.locked()).toBe(false);
      expect(await t.ids()).toEqual([]);
    });

    test("a provider's transaction runs to its end although the client has left", async () => {
      const { opened, open } = gate();
      @Controller()
      class Webhook {
        constructor(readonly items: Items) {}
        @Get()
        async get(@Res() res) {
          (res.raw ?? res).on('close', open);
          hangUp();
          await opened;
          await this.items.add(1);
        }
      }
      const hangUp = startRequest((await serve({ controllers: [Webhook] })).url);
      await eventually(t.ids).toEqual([1]);
    });

    test("shutdown waits for a request, its hooks and other providers' last writes, and then closes the pool", async () => {
      @Injectable()
      class Flusher {
        constructor(readonly items: Items) {}
        onApplicationShutdown = () => this.items.add(99).catch(() => {});
      }
      const { opened, open } = gate();
      const Waiting = waitingController(opened);
      const metadata = { imports: [database({ graceMs: '5000' })], providers: [Flusher], controllers: [Waiting] };
      const server = await serve(metadata, () => {});
      const waiting = server.app.get(Waiting);
      const response = server.fetch('/');
      await eventually(() => waiting.arrived).toBe(1);
      const closed = server.app.close();
      await sleep(100);
      open();
      expect((await response).status).toBe(200);
      await closed;
      expect([await t.ids(), waiting.hooks]).toEqual([[-1, 1, 99], 1]);
      expect((await failure(server.db.query('SELECT 1'))).code).toBe('POOL_CLOSED');
      await eventually(t.sessions).toEqual([]);
    });
  });

  describe('TxboundModule', () => {
    test('provides several databases by name, to modules that do not import it', async () => {
      @Module({ providers: [{ provide: 'URL', useValue: t.schema.url }], exports: ['URL'] })
      class Config {}
      @Injectable()
      class Reports {
        @InjectDatabase('replica') replica;
        constructor(@InjectDatabase() readonly main) {}
      }
      @Module({ providers: [Reports] })
      class Feature {}
      const useFactory = async (url) => optionsWith({ url, maxAgeMs: 1234 });
      const replica = TxboundModule.forRootAsync({ name: 'replica', imports: [Config], inject: ['URL'], useFactory });

      const reports = (await start({ imports: [database(), replica, Feature] })).get(Reports);
      expect([reports.main.name, reports.replica.name, reports.replica.maxAgeMs]).toEqual(['default', 'replica', 1234]);
      await insert(reports.replica, 1);
      expect(await t.ids()).toEqual([1]);
    });

    test.each([
      [() => [database(), database()], /two databases are named "default"/],
      [() => [TxboundModule.forRootAsync({ useFactory: () => optionsWith({ name: 'other' }) })], /beside useFactory/],
      [() => [TxboundModule.forRootAsync({ useClass: class {} })], /"useFactory": expected a function/],
      [() => [database({ url: undefined })], /"url": missing/],
      [() => [database({ poolsize: 1 })], /unknown option "poolsize"/],
      [() => [database({ graceMs: -1 })], /"graceMs"/],
    ])('refuses bad options at start-up: %#', async (imports, message) => {
      await expect(async () => compile({ imports: imports() })).rejects.toThrow(message);
    });
  });

  describe('slow dependencies', () => {
    @Injectable()
    class Caller {
      @Transactional()
      async inside(call) {
        return call();
      }
    }

    test.each([
      ['above', () => [SlowDependency('payments'), Injectable()]],
      ['below', () => [Injectable(), SlowDependency('payments')]],
    ])('@SlowDependency works %s @Injectable', async (_, decorators) => {
      const [a, b] = decorators();
      @a
      @b
      class Payments {
        @Inject('CURRENCY') currency;
        #started = false;
        constructor(readonly caller: Caller) {}
        onModuleInit() {
          this.#started = true;
        }
        charge() {
          return [this.#started, this.currency, this.caller instanceof Caller];
        }
      }
      const app = await start({ providers: [Caller, Payments, { provide: 'CURRENCY', useValue: 'EUR' }] });
      const charge = () => app.get(Payments).charge();
      expect(charge()).toEqual([true, 'EUR', true]);
      expect((await failure(app.get(Caller).inside(charge))).code).toBe('SLOW_DEPENDENCY');
    });

    test('SlowDependencyModule guards HttpService', async () => {
      const adapter = vi.fn(async (config) => ({ status: 200, data: 'paid', headers: {}, config }));
      const imports = [nest.HttpModule.register({ adapter })];
      @Injectable()
      class Payments {
        constructor(@Inject(nest.HttpService) readonly http) {}
      }
      const guarded = nest.SlowDependencyModule.register({ name: 'http', provide: nest.HttpService, imports });
      const app = await start({ imports: [guarded], providers: [Caller, Payments] });
      const { http } = app.get(Payments);
      for (const call of [() => firstValueFrom(http.post('/charge')), () => http.axiosRef.post('/charge')]) {
        expect((await failure(app.get(Caller).inside(call))).code).toBe('SLOW_DEPENDENCY');
        expect((await call()).data).toBe('paid');
      }
      expect(adapter).toHaveBeenCalledTimes(2);
    });

    describe('a module that imports HttpModule beside SlowDependencyModule', () => {
      const { HttpModule, HttpService, SlowDependencyModule } = nest;
      const guarded = SlowDependencyModule.register({ name: 'http', provide: HttpService, imports: [HttpModule] });
      @Module({ imports: [guarded], exports: [SlowDependencyModule] })
      class Shared {}
      @Injectable()
      class Payments {
        constructor(@Inject(HttpService) readonly http) {}
      }
      @Injectable()
      class Health {
        @Inject(HttpService) http;
      }

      test.each([
        ['directly', guarded],
        ['through another module', Shared],
      ])('does not start if the unguarded provider comes before one imported %s', async (_, module) => {
        @Module({ imports: [HttpModule, module], providers: [Payments] })
        class Orders {}
        const error = await failure(start({ imports: [Orders] }));
        expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringMatching('Orders.*HttpModule') });
      });

      test('starts if the guarded one is only global', async () => {
        @Module({ imports: [HttpModule], providers: [Health] })
        class Library {}
        const app = await start({
          imports: [{ module: Shared, global: true }, Library],
          providers: [Caller, Payments],
        });
        const call = () => app.get(Payments).http.axiosRef.getUri();
        expect((await failure(app.get(Caller).inside(call))).code).toBe('SLOW_DEPENDENCY');
      });

      test('starts if it gets the guarded one, whatever other modules get', async () => {
        @Module({ imports: [HttpModule], providers: [Health] })
        class Other {}
        const app = await start({ imports: [guarded, HttpModule, Other], providers: [Caller, Payments] });
        const call = () => app.get(Payments).http.axiosRef.getUri();
        expect((await failure(app.get(Caller).inside(call))).code).toBe('SLOW_DEPENDENCY');
      });
    });

    test('SlowDependencyModule keeps private fields, and does not repeat lifecycle hooks', async () => {
      class Client {
        #starts = 0;
        onModuleInit = () => this.#starts++;
        starts() {
          return this.#starts;
        }
      }
      @Module({ providers: [Client], exports: [Client] })
      class Mail {}
      const guarded = nest.SlowDependencyModule.register({ name: 'mail', provide: Client, imports: [Mail] });
      const user = { provide: 'USER', inject: [Client], useFactory: (client) => ({ client }) };
      const app = await start({ imports: [guarded], providers: [Caller, user] });
      const { client } = app.get('USER');
      expect([client.starts(), client instanceof Client]).toEqual([1, true]);
      expect((await failure(app.get(Caller).inside(() => client.starts()))).code).toBe('SLOW_DEPENDENCY');
    });
  });

  describe('outside HTTP', () => {
    test('a cron job runs in a transaction, in either order of decorators', async () => {
      const names = new Set();
      @Injectable()
      class Jobs {
        constructor(readonly items: Items) {}
        @nest.Cron(nest.CronExpression.EVERY_SECOND)
        @Transactional()
        async first() {
          names.add((await this.items.add(1)) && currentTransaction().name);
        }
        @Transactional()
        @nest.Timeout(1)
        async second() {
          names.add((await this.items.add(2)) && currentTransaction().name);
        }
      }
      await start({ imports: [database(), nest.ScheduleModule.forRoot()], providers: [Items, Jobs] });
      await eventually(t.ids).toEqual([1, 2]);
      expect(names).toEqual(new Set(['Jobs.first', 'Jobs.second']));
    });

    test('a message consumer commits, and its failure reaches the sender without SQL', async () => {
      @Controller()
      class Consumer {
        constructor(readonly items: Items) {}
        @Transactional()
        @nest.MessagePattern('add')
        async add(@nest.Payload() ids) {
          return (await this.items.add(...ids)).name;
        }
      }
      const transport = { options: { host: '127.0.0.1', port: await freePort() } };
      const module = await compile({ imports: [database()], providers: [Items], controllers: [Consumer] });
      const service = module.createNestMicroservice(transport);
      const client = nest.ClientProxyFactory.create(transport);
      onTestFinished(() => Promise.all([client.close(), service.close()]));
      await service.listen();

      expect(await firstValueFrom(client.send('add', [1]))).toBe('Consumer.add');
      expect(await failure(firstValueFrom(client.send('add', [2, 1])))).toEqual({
        status: 'error',
        statusCode: 500,
        code: 'DATABASE_ERROR',
        message: 'Internal Server Error',
      });
      expect(await t.ids()).toEqual([1]);
    });

    test('a resolver, called as GraphQL calls it, fails without SQL', async () => {
      const app = await start({ imports: [database()], providers: [Items] });
      const items = app.get(Items);
      const resolver = { resolve: () => items.add(1, 1) };
      const resolve = app
        .get(nest.ExternalContextCreator)
        .create(resolver, resolver.resolve, 'resolve', ...Array(5), 'graphql');
      expect((await failure(resolve())).getResponse()).toEqual({
        statusCode: 500,
        code: 'DATABASE_ERROR',
        message: 'Internal Server Error',
      });
    });

    test('withRequest names a job', async () => {
      const items = (await start({ imports: [database()], providers: [Items] })).get(Items);
      const holder = await withRequest({ route: 'queue emails', requestId: 'job-7' }, () => items.add(1));
      expect(holder).toMatchObject({ name: 'Items.add', route: 'queue emails', requestId: 'job-7' });
    });
  });

  describe("a user's tests", () => {
    @Injectable()
    @SlowDependency('mail')
    class Mail {
      sent = [];
      send(id) {
        this.sent.push(id);
      }
    }
    @Injectable()
    class Orders {
      constructor(
        @InjectDatabase() readonly db,
        readonly mail: Mail,
      ) {}
      @Transactional()
      async place(id, { tooEarly = false } = {}) {
        await insert(this.db, id);
        if (tooEarly) this.mail.send(id);
        afterCommit(() => this.mail.send(id));
      }
    }

    test('need no database for a decorated service', async () => {
      const db = { query: vi.fn() };
      const app = await start({ providers: [Orders, Mail, { provide: getDatabaseToken(), useValue: db }] });
      await app.get(Orders).place(1);
      expect(db.query).toHaveBeenCalledOnce();
      expect(app.get(Mail).sent).toEqual([1]);
    });

    test('leave nothing behind under withRollback, with hooks and the guard as in production', async () => {
      const app = await start({ imports: [database()], providers: [Orders, Mail] });
      await withRollback(async () => {
        await app.get(Orders).place(1);
        expect((await failure(app.get(Orders).place(2, { tooEarly: true }))).code).toBe('SLOW_DEPENDENCY');
        expect((await app.get(getDatabaseToken()).query('SELECT id FROM items'))[0]).toEqual([{ id: 1 }]);
        expect(app.get(Mail).sent).toEqual([1]);
      });
      expect(await t.ids()).toEqual([]);
    });
  });
});
