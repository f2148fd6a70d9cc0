import fs from "node:fs";

/**
 * Reports whether a process group has any member besides a server and those that only wait for their children. Nothing
 * shows whether such a process has work. With no /proc to look at, there may be one.
 * @param {number} group
 * @param {number} server its process's ID
 */
export function hasOtherWorkers(group, server) {
  if (!fs.existsSync("/proc/self/stat")) return true;
  const members = fs
    .readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap(describeProcess)
    .filter((member) => member.group === group);
  return members.some(({ pid }) => pid !== server && !members.some(({ parent }) => parent === pid));
}

/**
 * Returns nothing for a process that has ended.
 * @param {string} pid
 */
function describeProcess(pid) {
  try {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, "latin1");
    // The fields follow the program's name, which is in brackets and may have spaces.
    const [state, parent, group] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return state === "Z" ? [] : [{ pid: Number(pid), parent: Number(parent), group: Number(group) }];
  } catch {
    return [];
  }
}
