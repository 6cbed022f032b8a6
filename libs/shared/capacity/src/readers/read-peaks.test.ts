import { describe, expect, test } from 'vitest';
import { readPeaks } from './read-peaks';

const read = (text, options) => readPeaks(Buffer.from(text), options);
const PEAKS = [150.5, 1024, 1536.25];
const CLEAN = 'run,peak_mib,seconds\na,150.5,3\nb,1024,4\nc,1536.25,5\n';

describe('a table', () => {
  test.each([
    ['nothing unusual', CLEAN],
    ['a byte-order mark and Windows line ends', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
    ['old Mac line ends and a title', `Report\r${CLEAN.replaceAll('\n', '\r')}`],
    ['UTF-16 and tabs', Buffer.from(`\ufeff${CLEAN.replaceAll(',', '\t')}`, 'utf16le')],
    ['Windows-1252', Buffer.from(CLEAN.replace('a,', 'caf\xe9,'), 'latin1')],
    ['semicolons and decimal commas', 'sep=;\nrun;Peak (MiB)\na;150,5\nb;1.024\nc;1.536,25'],
    ['separators of thousands', 'run,PEAK MB\na,150.5\nb,"1,024"\nc,"1,536.25"'],
    ['spaces between thousands', 'run;pic (Mo)\na;150,5\nb;1\u202f024\nc;1 536,25'],
    [
      'title rows and blank rows',
      `Peak memory, "week" 12,,\nExported:,2026,\n,,\n${CLEAN.replace('b,1', ',,\n\nb,1')}\n,,\n`,
    ],
    ['the unit in a title', 'Peak memory (MiB)\n\nrun,peak\na,150.5\nb,1024\nc,1536.25'],
    ['a unit in each cell', 'pod,used\na,150.5Mi\nb,1 GiB\nc,1573120ki'],
    ['a column of units', 'run,peak,unit\na,150.5,MiB\nb,1,GB\nc,1536.25,Mi'],
    ['bytes, and an exponent', 'peakMemoryBytes\n157810688\n1.073741824E+09\n1610874880'],
    ['one column with decimal commas', 'Peak MiB\n150,5\n1024\n1536,25'],
    ['no header', '150.5Mi\n1Gi\n1536.25Mi'],
    [
      'a limit beside the peak',
      'memory_limit_mib,mean_memory_mib,max_memory_mib\n2048,9,150.5\n2048,9,1024\n2048,9,1536.25',
    ],
    ['a line break in a cell', CLEAN.replace('b,1', '"b\nb, ""b""",1')],
    ['a line break in a heading', 'id,"Peak\r\n(MiB)"\r\n1,150.5\r\n2,1024\r\n3,1536.25'],
    ['a number for a heading', 'memory_mib,2026\n150.5,1\n1024,2\n1536.25,3'],
    ['the size beside the peak', 'memory_mib,peak\n2048,150.5Mi\n2048,1Gi\n2048,1536.25Mi'],
    ['workflows named like summaries', CLEAN.replace('a,150', 'count,150').replace('b,1', 'max,1')],
    ['its header repeated', CLEAN.replace('c,', 'run,peak_mib,seconds\nc,')],
    ['a prompt and a code fence', `\`\`\`csv\n$ cat peaks.csv\n${CLEAN}\`\`\`\n`],
    ['Markdown', '| run | peak MiB |\n|---|---:|\n| a | 150.5 |\n| b | 1024 |\n| c | 1536.25 |'],
  ])('with %s reads like a clean one', async (_, text) => {
    expect(await read(text)).toMatchObject({ source: 'table', peaksMib: PEAKS, warnings: [] });
  });

  test('says what it left out', async () => {
    expect(await read(`${CLEAN}d,,1\ne,N/A,2\nTotal,2710.75,15\nMean,903.6,3\n\n`)).toMatchObject({
      peaksMib: PEAKS,
      warnings: ['Left out 2 rows with no peak.', 'Left out what is not a run: "Total" in line 7, "Mean" in line 8.'],
    });
  });

  test.each([
    ['peak\n150\n', /Line 2 has "150", and no unit is given anywhere. Pass --unit/],
    ['150\n200\n', /Line 1 .* Pass --unit/],
    ['run,peak_mib\na,1\nb,lots\n', /Line 3 has "lots"/],
    ['run,peak_mib\na,-5\nb,5\n', /Line 2 has "-5"/],
    ['run,peak\na,512Mi\nb,512m\n', /Did you mean Mi\?/],
    ['run,peak_mib\na,"1,024"\nb,900\n', /Line 2 has "1,024", which can be read two ways. Pass --decimal/],
    ['run;peak_mib\na;1.024\n', /two ways/],
    ['run\tpeak_mib\na\t1.024\nb\t950\n', /two ways/],
    ['run;peak_mib\na;1.5\nb;2,5\n', /Line 3 has "2,5", with a decimal comma, but line 2 has "1.5"/],
    ['run,peak_mib\na,1,024\n', /Line 2 has more cells than the header/],
    ['a_mib,b_mib\n1,2\n', /"a_mib", "b_mib". Name one with --column/],
    ['150,5\n200,25\n', /--column 2, say, or pass --decimal/],
    ['run,peak_mib\na,5\n"b,6\nc,7\n', /quote that opens at or below line 3/],
    ['peak_mib\n419430400\n', /are these bytes\?/],
    ['peak_mib\n', /holds no peaks/],
    ['', /holds no peaks/],
    ['PK\x03\x04\0', /Save the sheet as CSV/],
  ])('%j is refused with the cause', async (text, message) => {
    await expect(read(text)).rejects.toThrow(message);
  });

  test.each([
    ['peak\n1.5\n', { unitMib: 1024 }, [1536]],
    ['a_mib,b_mib\n1,2\n', { column: 'B_MiB' }, [2]],
    ['7,150\n8,200\n', { column: '2', unitMib: 1 }, [150, 200]],
    ['150,5\n200,25\n', { decimal: 'comma', unitMib: 1 }, [150.5, 200.25]],
    ['run;peak_mib\na;1.024\n', { decimal: 'comma' }, [1024]],
    ['run;peak_gib\na;1.125\n', { decimal: 'point' }, [1152]],
  ])('%j is settled by %j', async (text, options, peaksMib) => {
    expect((await read(text, options)).peaksMib).toEqual(peaksMib);
  });
});

describe('kubectl top pod', () => {
  test.each([
    [
      '--sum',
      'NAME    CPU(cores)   MEMORY(bytes)   \njob-1   12m   300Mi   \njob-2   7m   1900Mi\n   ________   ________\n   19m   2200Mi\n',
    ],
    [
      '-A and swap',
      'NAMESPACE NAME CPU(cores) MEMORY(bytes) SWAP(bytes)\nai job-1 12m 300Mi 5Mi\nai job-2 7m 1900Mi 0Mi',
    ],
    ['--containers', 'POD NAME CPU(cores) MEMORY(bytes)\njob-1 POD 0m 0Mi\njob-1 app 12m 300Mi\njob-2 app 7m 1900Mi'],
    [
      'grep, a prompt and a date',
      'Tue Mar  3 10:00:00 UTC 2026\r\n$ kubectl top pod | grep job\r\n\x1b[31mjob\x1b[m-1  12m  300Mi\r\njob-2  7m  1900Mi\r\n',
    ],
  ])('with %s gives the pods, and a warning', async (_, text) => {
    expect(await read(text)).toEqual({
      source: 'kubectl_top',
      peaksMib: [300, 1900],
      warnings: [expect.stringContaining('a snapshot hides the tail')],
    });
  });

  test('is refused if it is cut short, or is of nodes', async () => {
    await expect(read('job-1 12m 300Mi\njob-2 7m 19')).rejects.toThrow('Line 2 has no memory');
    await expect(read('NAME CPU(cores) CPU(%) MEMORY(bytes) MEMORY(%)\nn1 90m 4% 900Mi 30%')).rejects.toThrow(
      'top node',
    );
  });
});

describe('a Prometheus result', () => {
  const answer = (result) => JSON.stringify({ status: 'success', data: { result } }, null, 2);
  const series = (metric, ...mibs) => ({ metric, values: mibs.map((mib, at) => [at, String(mib * 2 ** 20)]) });

  test('gives a container once, and names the series that repeat it', async () => {
    const { peaksMib, warnings } = await read(
      answer([
        series({ pod: 'web-1', job: 'kubelet' }, 401),
        series({ pod: 'web-1', job: 'cadvisor', container: 'app' }, 400),
        series({ pod: 'web-1', job: 'kubelet', container: 'POD' }, 1),
        series({ pod: 'web-1', job: 'kubelet', container: 'app' }, 380, NaN, 400),
      ]),
    );
    expect(peaksMib).toEqual([400]);
    expect(warnings).toEqual([
      'Dropped pause containers: web-1/POD (job kubelet).',
      'Dropped pod totals: web-1 (job kubelet).',
      'Dropped copies from a second job: web-1/app (job cadvisor).',
    ]);
  });

  test('keeps pod totals where there is nothing else, and each life of a container', async () => {
    const life = (id, mib) => series({ pod: 'b', container: 'app', id }, mib);
    const text = `$ curl …\n${answer([series({ pod: 'a' }, 200), life('1', 300), life('2', 250), series({ id: '/' }, 9000)])}\n[me@host ~]$ `;
    expect((await read(text)).peaksMib).toEqual([200, 300, 250]);
    expect((await read(text, { container: 'app' })).peaksMib).toEqual([300, 250]);
  });

  test('of one instant is a snapshot', async () => {
    const metric = { __name__: 'container_memory_working_set_bytes' };
    expect((await read(answer([{ metric, value: [1, '419430400'] }]))).warnings).toEqual([
      expect.stringContaining('snapshot'),
    ]);
  });

  test.each([
    [
      '{"status":"error","errorType":"bad_data","error":"parse error at 7"}',
      /answered with an error: parse error at 7/,
    ],
    [answer([]), /matched no series/],
    [answer([series({ pod: 'a' }, NaN)]), /No series is left. Dropped series with no value: a/],
    [answer([{ metric: {}, value: [1, '400'] }]), /--unit/],
    [answer([series({}, 400)]).slice(0, -20), /cut short/],
    ['{"kind":"List","items":[]}', /not the vector or matrix/],
  ])('is refused with the cause (%#)', async (text, message) => {
    await expect(read(text)).rejects.toThrow(message);
  });
});
