package migrate_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"rate-limiting-go/cmd/ratelimitctl/internal/check"
	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/migrate"
	"rate-limiting-go/test/publicconfigs"
)

var update = flag.Bool("update", false, "rewrite the .want files")

func read(t testing.TB, text string) *kongfile.File {
	t.Helper()
	f, err := kongfile.Read("kong.yml", strings.NewReader(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return f
}

func run(t *testing.T, text string) (string, []finding.Finding) {
	t.Helper()
	return runWith(t, text, migrate.Options{})
}

func runWith(t *testing.T, text string, opts migrate.Options) (string, []finding.Finding) {
	t.Helper()
	f := read(t, text)
	findings, _ := migrate.File(f, opts)
	var output strings.Builder
	written, err := f.Text()
	if err == nil {
		err = f.Write(&output, written)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return output.String(), findings
}

// data returns what the Kong documents of a file hold, whatever their form.
func data(t *testing.T, text string) (documents []any) {
	f := read(t, text)
	for _, root := range append(f.Configurations(), f.Resources()...) {
		kongfile.Delete(root, "_ignore")
		documents = append(documents, f.Value(root))
	}
	return documents
}

func errorFields(findings []finding.Finding) (fields []string) {
	for _, f := range findings {
		if f.Severity == finding.Error {
			fields = append(fields, f.Field)
		}
	}
	return fields
}

// samples returns the input files by path.
func samples(t testing.TB) map[string]string {
	paths, _ := filepath.Glob("testdata/*")
	texts := map[string]string{}
	for _, path := range paths {
		if text, err := os.ReadFile(path); err == nil && !strings.HasSuffix(path, ".want") {
			texts[path] = string(text)
		}
	}
	if len(texts) == 0 {
		t.Fatal("no samples")
	}
	return texts
}

// Beside each sample, a .want file holds the output and then the findings.
func TestSamples(t *testing.T) {
	for path, text := range samples(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			output, findings := run(t, text)
			got := output + "\n==== findings\n"
			for _, f := range findings {
				got += f.String() + "\n"
			}
			if *update {
				if err := os.WriteFile(path+".want", []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, _ := os.ReadFile(path + ".want"); got != string(want) {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}

			for _, comment := range regexp.MustCompile(`# .*`).FindAllString(text, -1) {
				if !strings.Contains(output, comment) {
					t.Errorf("lost the comment %q", comment)
				}
			}
			if again, _ := run(t, output); again != output {
				t.Errorf("a second run gives\n%s", again)
			}
			if checked, _ := check.File(read(t, output)); errorFields(checked) != nil {
				t.Errorf("the output is not valid: %v", checked)
			}

			shadowed, _ := runWith(t, text, migrate.Options{Shadow: true})
			again, _ := runWith(t, shadowed, migrate.Options{Shadow: true})
			if !reflect.DeepEqual(data(t, again), data(t, shadowed)) {
				t.Errorf("a second shadow run turns\n%s\ninto\n%s", shadowed, again)
			}
			if switched, _ := run(t, shadowed); !reflect.DeepEqual(data(t, switched), data(t, output)) {
				t.Errorf("after the shadow run\n%s\nit gives\n%s", shadowed, switched)
			}
		})
	}
}

func TestAFileKeepsItsEncodingAndLineEnds(t *testing.T) {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
		"CRLF":             crlf,
		"BOM":              func(text string) string { return "\ufeff" + text },
		"UTF-16": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(text))
			return encoded
		},
	} {
		for path, clean := range samples(t) {
			want, wantFindings := run(t, clean)
			if got, findings := run(t, save(clean)); got != save(want) || !slices.Equal(findings, wantFindings) {
				t.Errorf("%s with %s gives\n%s%v", path, name, got, findings)
			}
		}
	}
}

func TestFormsGiveTheSameData(t *testing.T) {
	const clean = `_format_version: "3.0"
plugins:
  - {name: rate-limiting, route: a, config: {minute: 5, policy: redis, redis_host: h, redis: {ssl: true}}}
  - {name: rate-limiting, route: b, config: {minute: 6, policy: redis, redis_host: h, redis: {ssl: true}}}
  - {name: rate-limiting, route: c, config: {minute: 5, policy: redis, redis_host: h, redis: {ssl: true}}}
  - {name: proxy-cache-advanced, config: {redis: {ssl: true}}}
`
	asJSON, _ := json.Marshal(data(t, clean)[0])
	output, _ := run(t, clean)
	want := data(t, output)[0]
	for name, text := range map[string]string{
		"JSON":              string(asJSON),
		"comments":          regexp.MustCompile(`(?m)^.+$`).ReplaceAllString(clean, "# above\n$0 # beside"),
		"several documents": "---\n# nothing\n---\n" + clean + "---\nkind: Secret\n",
		"anchors": `_format_version: "3.0"
plugins:
  - &first {name: rate-limiting, route: a,
      config: &config {minute: 5, policy: redis, redis_host: h, redis: &tls {ssl: true}}}
  - {name: rate-limiting, route: b, config: {<<: [*config], minute: 6}}
  - {<<: *first, route: c}
  - {name: proxy-cache-advanced, config: {redis: *tls}}
`,
	} {
		if output, _ := run(t, text); !reflect.DeepEqual(data(t, output)[0], want) {
			t.Errorf("%s give\n%s", name, output)
		}
	}
}

func TestWhatCannotBeCarriedIsLeftAsItWas(t *testing.T) {
	const limit = "limit: [5], window_size: [60]"
	for field, text := range map[string]string{
		"policy":     "plugins: [{name: rate-limiting, config: {minute: 5, policy: cluster}}]",
		"config":     "plugins: [{name: rate-limiting, config: {minute: null}}]",
		"partials":   "plugins: [{name: rate-limiting-advanced, partials: [{name: gone}], config: {" + limit + "}}]",
		"_config":    "plugins: [{name: rate-limiting-advanced, _config: gone}]",
		"configFrom": "{kind: KongPlugin, plugin: rate-limiting, configFrom: {secretKeyRef: {name: s, key: k}}}",
		"enabled": "plugins: [{name: rate-limiting-advanced, consumer_group: g, enabled: false,\n" +
			"  config: {" + limit + "}}]",
		"minute":       "plugins: [{name: rate-limiting, config: {second: 1, minute: ten}}]",
		"protocols":    "plugins: [{name: rate-limiting, protocols: [ws], config: {second: 1}}]",
		"limits.b.day": "plugins: [{name: response-ratelimiting, config: {limits: {a: {day: 1}, b: {day: 0}}}}]",
		"identifier": "plugins: [{name: rate-limiting-go, config: {identifier: ip, " + limit + "}},\n" +
			"  {name: rate-limiting-advanced, consumer_group: g, config: {" + limit + "}}]",
		"": "plugins: [{name: rate-limiting-go, route: r, config: {" + limit + "}},\n" +
			"  {name: rate-limiting, config: {day: 5}}]",
	} {
		if output, findings := run(t, text); output != text || !slices.Equal(errorFields(findings), []string{field}) {
			t.Errorf("%s\ngives %s\n%v", text, output, findings)
		}
	}
}

func TestPublicConfigs(t *testing.T) {
	for _, c := range publicconfigs.All(t) {
		output, findings := run(t, c.InFile(c.Plugin))
		if !c.Expects(errorFields(findings)) {
			t.Errorf("%s should be refused for %v: %v", c.Name, c.RefusedFor, findings)
		}
		checked, instances := check.File(read(t, output))
		if len(c.RefusedFor) == 0 && (instances != 1 || errorFields(checked) != nil) {
			t.Errorf("%s gives\n%s%v", c.Name, output, checked)
		}
		if again, _ := run(t, output); again != output {
			t.Errorf("%s: a second run gives\n%s", c.Name, again)
		}
	}
}

// Each value of each sample is replaced in turn by one of another shape.
func TestMisshapenFilesAreMigratedOnceOrNotAtAll(t *testing.T) {
	shapes := []*yaml.Node{
		{Kind: yaml.ScalarNode, Value: "null"},
		kongfile.NewScalar("x"),
		kongfile.NewList(kongfile.NewScalar("x")),
		kongfile.NewMapping(),
	}
	for path, text := range samples(t) {
		var document yaml.Node
		if yaml.Unmarshal([]byte(text), &document) != nil {
			continue // it has templates
		}
		random := rand.New(rand.NewPCG(1, 2))
		var visit func(parent *yaml.Node)
		visit = func(parent *yaml.Node) {
			for i, original := range parent.Content {
				if kongfile.IsMapping(parent) && i%2 == 0 {
					continue
				}
				parent.Content[i] = shapes[random.IntN(len(shapes))]
				misshapen, _ := yaml.Marshal(&document)
				if file, err := kongfile.Read(path, bytes.NewReader(misshapen)); err == nil {
					check.File(file)
					output, _ := run(t, string(misshapen))
					if again, _ := run(t, output); again != output {
						t.Fatalf("%s\nthe first run gives\n%s\nand the second\n%s", misshapen, output, again)
					}
				}
				parent.Content[i] = original
				visit(original)
			}
		}
		visit(document.Content[0])
	}
}

// FuzzMigrate checks that no file crashes migrate or check, and that a second run changes nothing.
func FuzzMigrate(f *testing.F) {
	for _, text := range samples(f) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := kongfile.Read("kong.yml", bytes.NewReader(text))
		if err != nil {
			return
		}
		check.File(file)
		migrate.File(file, migrate.Options{})
		output, err := file.Text()
		if err != nil {
			return
		}
		if again, _ := run(t, output); again != output {
			t.Errorf("the first run gives\n%s\nand the second\n%s", output, again)
		}
	})
}
