package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
)

func requests(count int, username string) string {
	return strings.Repeat(
		fmt.Sprintf(`{"started_at":1767225600000,"route":{},"consumer":{"id":"1","username":"%s"}}`+"\n", username),
		count,
	)
}

// replayLine returns a command line that replays standard input through a limit of 4 a minute.
func replayLine(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kong.yml")
	err := os.WriteFile(path, []byte("plugins: [{name: rate-limiting-go, config: {limit: [4], window_size: [60]}}]"),
		0o600)
	if err != nil {
		t.Fatal(err)
	}
	return "replay - --file " + path
}

func TestReplayPrints(t *testing.T) {
	const want = `5 requests from 2026-01-01 00:00:00 to 2026-01-01 00:00:00 UTC
  1  20.00%  would be refused

global: refuses 1 of 1 client
  CLIENT        REQUESTS  REFUSED  P99/minute  PEAK  FIRST SEEN
  consumer ada  5         1        5           5     stdin:1
  Suggested limit per minute: 6 (the file has 4; 99% of clients have a p99 of at most 5)

stdin: skipped 1 of 6 lines as cut off or not Kong's (line 6: unexpected end of JSON input).
Some windows are longer than the log, so their rates and suggested limits are too low.
`
	for flags, wantExit := range map[string]int{"": 0, " --max-refused 20": 0, " --max-refused 19.9": 1} {
		exit, stdout, stderr := run(t, replayLine(t)+flags, requests(5, "ada")+`{"start`)
		if exit != wantExit || stdout != want || stderr != "" {
			t.Errorf("with %q: exit %d\n%s%s", flags, exit, stdout, stderr)
		}
	}
}

func TestAReplayThatCouldNotFindOutSaysSoAndFails(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kong.yml")
	const config = `plugins: [{name: rate-limiting-go, config: {limit: [4], window_size: [60],
  expressions: {cost: kong.ctx.shared.cost, limit: ['consumer.username == "ada" ? 9 : 4']}}}]`
	err := os.WriteFile(path, []byte(config), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	exit, stdout, _ := run(t, "replay - --file "+path, requests(1, "ada")+requests(1, "bea"))
	for _, want := range []string{"global, limit 4: ", "global, limit 9: ", "Not replayed:\n", `"shared.cost": `} {
		if exit != 2 || !strings.Contains(stdout, want) {
			t.Errorf("exit %d, want 2 and %q\n%s", exit, want, stdout)
		}
	}
}

func TestReplayShowsProgress(t *testing.T) {
	if _, _, stderr := run(t, replayLine(t), requests(10_001, "ada")); stderr != "read 10000 requests\n" {
		t.Errorf("standard error has %q", stderr)
	}
}

func TestControlCharactersAreEscaped(t *testing.T) {
	const text = `a\u001b[2J\u009b\u202e\u000db`
	for line, stdin := range map[string]string{
		replayLine(t):             requests(1, text),
		replayLine(t) + " --json": requests(1, text),
		"check -":                 `plugins: [{name: rate-limiting-go, "` + text + `": 1}]`,
		"check --json -":          `plugins: [{name: rate-limiting-go, "` + text + `": 1}]`,
		"check a\x1b[2J":          "",
	} {
		_, stdout, stderr := run(t, line, stdin)
		all := stdout + stderr
		if !strings.Contains(all, `a\u001b[2J`) || strings.ContainsFunc(all, func(r rune) bool {
			return r != '\n' && !unicode.IsPrint(r)
		}) {
			t.Errorf("%q prints %q", line, all)
		}
	}
}
