package gateway_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/ratelimit/config"
)

const limiter = "name: rate-limiting-go, config: {limit: [5], window_size: [60]}"

func env(string) (string, bool) { return "filled", true }

func readWhole(text string) (*gateway.Gateway, error) {
	f, err := kongfile.Read("kong.yml", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	f.Env = env
	return gateway.Read(f, "")
}

func parse(text string) (*gateway.Gateway, error) {
	return gateway.Parse("kong.yml", strings.NewReader(text), env, "")
}

func TestTheMostSpecificInstanceRuns(t *testing.T) {
	scopes := []string{
		"consumer: c, route: r, service: s, ", "consumer: c, route: r, ", "consumer: c, service: s, ",
		"route: r, service: s, ", "consumer: c, ", "route: r, ", "service: s, ", "",
	}
	for first := range scopes {
		text := "services: [{name: s, routes: [{name: r}]}]\nplugins:\n"
		for _, scope := range slices.Backward(scopes[first:]) {
			text += "  - {" + scope + limiter + "}\n"
		}
		g, err := parse(text)
		if err != nil {
			t.Fatal(err)
		}
		want := g.Instances[len(g.Instances)-1]
		target := gateway.Target{Place: g.Places[0], Consumer: new(gateway.Guess(gateway.Consumers, "c"))}
		if got := g.Pick(config.Name, target); got != want {
			t.Errorf("picked %s, want %s", got.Label, want.Label)
		}
		if got := gateway.Precedence(want.Scope); got != len(scopes)-1-first {
			t.Errorf("%s has the rank %d", want.Label, got)
		}
	}
}

// manyConsumers returns a file that is parsed in several batches, with entries of every shape among them.
func manyConsumers(count int) string {
	var text strings.Builder
	text.WriteString("consumers: # customers\n")
	for i := range count {
		fmt.Fprintf(&text, "- username: user-%d\n  tags:\n  - group:pro\n# a comment\n\n", i)
		fmt.Fprintf(&text, "  keyauth_credentials:\n  - key: key-%d\n", i)
		switch i {
		case 100:
			text.WriteString("- {username: anchor, tags: &tags [a, b]}\n- {custom_id: nameless}\n")
		case 900:
			text.WriteString("- {username: own, plugins: [{" + limiter + "}]}\n")
		case 1500:
			text.WriteString("- {username: alias, tags: *tags}\n- username: ${NAME}\n")
			text.WriteString("-\n  username: stated\n  id: 11111111-1111-4111-8111-111111111111\n")
		}
	}
	text.WriteString("keyauth_credentials:\n  - {consumer: user-7, key: second}\n")
	text.WriteString("plugins:\n  - {consumer: 11111111-1111-4111-8111-111111111111, " + limiter + "}\n")
	return text.String()
}

// describe lists what a gateway holds, apart from the positions that stand in for random ids.
func describe(t *testing.T, g *gateway.Gateway) (lines []string) {
	t.Helper()
	err := g.Each(t.Context(), gateway.Consumers, func(e gateway.Entity) {
		credentials, _ := g.CredentialsOf(t.Context(), e)
		line := fmt.Sprint(e.Label(), e.Tags, gateway.IsID(e.ID), e.Assumed)
		for _, credential := range credentials {
			line += credential.JSON
		}
		lines = append(lines, line)
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, in := range g.Instances {
		lines = append(lines, fmt.Sprint(in.Where, in.Label, in.Namespace()))
	}
	slices.Sort(lines)
	return lines
}

func TestBatchesGiveWhatTheWholeFileGives(t *testing.T) {
	plain := manyConsumers(2000)
	var decoded map[string]any
	if err := yaml.Unmarshal([]byte(plain), &decoded); err != nil {
		t.Fatal(err)
	}
	oneLine, _ := json.Marshal(decoded)
	indented, _ := json.MarshalIndent(decoded, "", "\t")
	for name, text := range map[string]string{
		"plain":            plain,
		"CRLF and BOM":     "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"two documents":    strings.Replace(plain, "- username: user-1200\n", "---\nconsumers:\n- username: x\n", 1),
		"a broken string":  strings.Replace(plain, "username: user-50\n", "username: 'user\n- 50'\n", 1),
		"JSON on one line": string(oneLine),
		"indented JSON":    string(indented),
	} {
		whole, err := readWhole(text)
		if err != nil {
			t.Fatal(name, err)
		}
		batched, err := parse(text)
		if err != nil {
			t.Fatal(name, err)
		}
		if got, want := describe(t, batched), describe(t, whole); !slices.Equal(got, want) || len(got) < 2000 {
			t.Errorf("%s: the batches give %d lines that differ from the whole file's %d", name, len(got), len(want))
		}
	}
}

func TestAMistakeInABatchHasTheFilesLine(t *testing.T) {
	text := strings.Replace(manyConsumers(2000), "username: user-1900\n", "username: a\n  username: b\n", 1)
	_, want := readWhole(text)
	if _, got := parse(text); got == nil || want == nil || got.Error() != want.Error() {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzBatches(f *testing.F) {
	f.Add("- {username: a, tags: &x [b]}\n- {username: c, tags: *x}\n")
	f.Add("- username: |\n    - a\nservices:\n- name: s\n")
	var filler strings.Builder
	for i := range 70 {
		fmt.Fprintf(&filler, "- username: %01000d\n", i)
	}
	f.Fuzz(func(t *testing.T, entries string) {
		text := "consumers:\n" + filler.String() + entries
		whole, err := readWhole(text)
		if err != nil {
			return
		}
		batched, err := parse(text)
		if err != nil {
			t.Fatal(err)
		}
		got, want := batched.Directory.(*gateway.Catalog), whole.Directory.(*gateway.Catalog)
		if len(got.All(gateway.Consumers)) != len(want.All(gateway.Consumers)) {
			t.Error("the batches hold other consumers than the whole file")
		}
	})
}
