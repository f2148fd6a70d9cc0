// The type takes lines that the compiled file lacks.
type Place = string | undefined;

export const whereAmI = (): Place => /\w+\.[jt]s:\d+/.exec(String(new Error().stack))?.[0];
