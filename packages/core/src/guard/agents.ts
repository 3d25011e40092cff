import { Agent, type ClientRequest } from 'node:http';

/** Every `http` and `https` request is handed to this undocumented method, however its function was imported. */
interface AgentInternals {
  addRequest(this: unknown, request: ClientRequest, ...rest: unknown[]): void;
}

/** Calls `listener` for each request, on the stack of the code that makes it. It may throw. Returns the undo. */
export function beforeEachRequest(listener: (request: ClientRequest) => void): () => void {
  const agent = Agent.prototype as unknown as AgentInternals;
  const { addRequest } = agent;
  const wrapper: AgentInternals['addRequest'] = function (request, ...rest) {
    listener(request);
    addRequest.call(this, request, ...rest);
  };
  agent.addRequest = wrapper;
  return () => {
    if (agent.addRequest === wrapper) agent.addRequest = addRequest;
  };
}

export function hostOf(request: ClientRequest): string {
  return String(request.getHeader('host') ?? request.host);
}
