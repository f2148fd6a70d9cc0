export const priceOf = (item: string): number => item.length;
