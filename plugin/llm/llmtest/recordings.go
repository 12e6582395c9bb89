package llmtest

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// A Recording is a reply that a provider really sent.
type Recording struct {
	Name   string
	Header map[string]string // names are in lower case
	Body   string
	Tokens int64 // all that it reports
}

// Recordings returns those in shared/llm-replies beside the checkout, and skips the test if there are none.
func Recordings(t testing.TB) []Recording {
	t.Helper()
	_, thisFile, _, _ := runtime.Caller(0)
	dir := filepath.Join(filepath.Dir(thisFile), "../../../../shared/llm-replies")
	index, err := os.ReadFile(filepath.Join(dir, "index.tsv"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("there are no recordings in ../shared/llm-replies")
	}
	if err != nil {
		t.Fatal(err)
	}

	var all []Recording
	for _, line := range strings.Split(strings.TrimSpace(string(index)), "\n")[1:] {
		columns := strings.Split(line, "\t")
		body, bodyErr := os.ReadFile(filepath.Join(dir, columns[0]))
		tokens, tokensErr := strconv.ParseInt(columns[1], 10, 64)
		recording := Recording{Name: columns[0], Body: string(body), Tokens: tokens}
		headerErr := json.Unmarshal([]byte(columns[3]), &recording.Header)
		if err := errors.Join(bodyErr, tokensErr, headerErr); err != nil {
			t.Fatal(err)
		}
		all = append(all, recording)
	}
	return all
}
