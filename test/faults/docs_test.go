package faults

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestTheTestsThatTheDocsNameExist(t *testing.T) {
	root, err := harness.Root()
	must(t, err)
	var sources strings.Builder
	must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			sources.WriteString(gatewaytest.File(t, path))
		}
		return err
	}))
	for _, page := range []string{"docs/guarantees.md", "docs/redis.md"} {
		names := regexp.MustCompile(`\b(Test|Fuzz)[A-Z]\w+`).FindAllString(gatewaytest.File(t, page), -1)
		if len(names) == 0 {
			t.Errorf("%s names no test", page)
		}
		for _, name := range names {
			if !strings.Contains(sources.String(), "\nfunc "+name+"(") {
				t.Errorf("%s names %s, which does not exist", page, name)
			}
		}
	}
}
