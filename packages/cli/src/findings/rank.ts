import { CAUSES, SHARE_THAT_EXPLAINS, SYMPTOMS, type Finding } from './finding.js';

const KINDS: readonly string[] = [...CAUSES, ...SYMPTOMS];

/**
 * Critical before warning, then causes before symptoms, then by connections tied up. A cause is as severe as the
 * symptoms that it explains, and goes before the causes that explain none.
 */
export function rank(findings: readonly Finding[]): Finding[] {
  const symptoms = findings.filter(isSymptom);
  return findings
    .map((finding) => {
      const explained = isSymptom(finding) ? [] : symptoms.filter((symptom) => explains(finding, symptom));
      const critical = [finding, ...explained].some(({ severity }) => severity === 'critical');
      return {
        finding: critical ? { ...finding, severity: 'critical' as const } : finding,
        weights: [
          critical,
          !isSymptom(finding),
          explained.length > 0,
          finding.connections,
          -KINDS.indexOf(finding.kind),
        ].map(Number),
      };
    })
    .sort((a, b) => b.weights.map((weight, at) => weight - (a.weights[at] as number)).find(Boolean) ?? 0)
    .map(({ finding }) => finding);
}

export function isSymptom({ kind }: Finding): boolean {
  return (SYMPTOMS as readonly string[]).includes(kind);
}

function explains(cause: Finding, { threads }: Finding): boolean {
  const involved = new Set(involvedIn(cause));
  return threads.length > 0 && threads.filter((id) => involved.has(id)).length >= threads.length * SHARE_THAT_EXPLAINS;
}

export function involvedIn({ threads, blocked = [] }: Finding): number[] {
  return [...threads, ...blocked];
}
