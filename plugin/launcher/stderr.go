package launcher

import (
	"fmt"
	"os"
	"strings"
)

// EarlierErrors returns lines for Kong's log about what earlier servers have left in the file stderr since
// the last call.
func EarlierErrors(dir Dir) (lines []string) {
	for _, line := range takeStderr(dir) {
		lines = append(lines, fmt.Sprintf("an earlier server ended with: %s (see %s)", line, dir.previousStderr()))
	}
	return lines
}

// takeStderr moves the contents of the file stderr to previousStderr. It returns their log lines, and the first
// line of whatever follows them, such as a stack trace. A failure here must not keep a server from starting.
func takeStderr(dir Dir) (lines []string) {
	text, _ := os.ReadFile(dir.stderr())
	if len(text) == 0 {
		return nil
	}
	_ = os.WriteFile(dir.previousStderr(), text, 0o600)
	_ = os.Truncate(dir.stderr(), 0) // and not a rename: a server that is still running has the file open

	for line := range strings.Lines(strings.TrimSpace(string(text))) {
		lines = append(lines, strings.TrimSpace(line))
		if !strings.HasPrefix(line, "time=") {
			break
		}
	}
	return lines
}
