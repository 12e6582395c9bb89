package replay

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/konglog"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
)

// A visit is a logged request at one instance. The lookahead holds many, so of its line in the log it
// keeps only the facts that the instance may read.
type visit struct {
	gateway.Target
	plugin *plugin
	facts  string // see keptFacts
	next   *visit // where the request goes if this instance admits it

	log        string
	line, took int32 // took is in milliseconds
}

func (v *visit) where() string { return fmt.Sprint(v.log, ":", v.line) }

// keptFacts are the facts that a visit keeps, apart from those about entities. It packs them into one
// string. Each value follows its length plus one, and a length of zero says that the log lacks it.
type keptFacts []facts.Fact

func keep(needs *facts.Needs) (kept keptFacts) {
	for _, f := range slices.Concat(needs.All(), needs.Reply) {
		if _, isEntity := (gateway.Target{Place: &gateway.Place{}}).Lookup(f); !isEntity && f != facts.RequestID {
			kept = append(kept, f)
		}
		if name, isHeader := konglog.HeaderOf(f); isHeader && f != facts.Accept {
			kept = append(kept, facts.HeaderLines(name))
		}
	}
	return kept
}

func (k keptFacts) pack(record *konglog.Record) string {
	packed := make([]byte, 0, 256)
	for _, f := range k {
		if value, logged := record.Fact(f); logged {
			packed = append(binary.AppendUvarint(packed, uint64(len(value))+1), value...)
		} else {
			packed = append(packed, 0)
		}
	}
	return string(packed)
}

func (k keptFacts) unpack(packed string, wanted facts.Fact) (value string, logged bool) {
	for _, f := range k {
		size, read := binary.Uvarint([]byte(packed[:min(len(packed), binary.MaxVarintLen32)]))
		end := read + max(int(size)-1, 0)
		if f == wanted {
			return packed[read:end], size > 0
		}
		packed = packed[end:]
	}
	return "", false
}

// lookUp returns a fact, and reports whether the log tells it.
func (v *visit) lookUp(f facts.Fact) (value string, logged bool) {
	if value, isEntity := v.Lookup(f); isEntity {
		return value, true
	}
	return v.plugin.kept.unpack(v.facts, f)
}

// A source is the [facts.Source] of a visit that has begun.
type source struct {
	*visit
	missing facts.Fact // the first that was read, and that the log lacks
}

// Knows implements [expression.Partial].
func (s *source) Knows(f facts.Fact) bool {
	_, logged := s.lookUp(f)
	return logged
}

// Get implements [facts.Source].
func (s *source) Get(f facts.Fact) string {
	value, logged := s.lookUp(f)
	if !logged {
		s.missing = cmp.Or(s.missing, f)
	}
	return value
}

// Err implements [facts.Source].
func (s *source) Err() error {
	if s.missing == "" {
		return nil
	}
	return fmt.Errorf("%s: a limit depends on %s", s.where(), konglog.Missing(s.missing))
}

// label spells an identity with names in place of ids. Header and claim values stay hashed.
func label(request *identity.Request, v *visit, who identity.Identity) string {
	consumer := request.Consumer()
	path, _ := v.plugin.kept.unpack(v.facts, facts.Path)
	var names []string
	rename := func(id, name string) {
		if id != "" && name != "" {
			names = append(names, id, name)
		}
	}
	rename(consumer.ID, cmp.Or(consumer.Username, consumer.CustomID))
	rename(request.Route(), v.Route.Label())
	rename(request.Service(), v.Service.Label())
	rename(identity.OfPath(path).Value, path)
	return who.Kind + " " + strings.NewReplacer(names...).Replace(who.Shown)
}

// A reply is the [facts.Source] of how a visit ended. What the log lacks reads as absent, and is noted.
type reply struct {
	source
	refusal facts.Map // if an instance has refused the request, it takes the place of the logged reply
}

// Get implements [facts.Source].
func (r *reply) Get(f facts.Fact) string {
	if r.refusal != nil && strings.HasPrefix(string(f), "reply_") {
		return r.refusal[f]
	}
	return r.source.Get(f)
}

// Knows implements [expression.Partial]. An expression reads null, so that what it lacks is noted by Get.
func (*reply) Knows(facts.Fact) bool { return true }

// Err implements [facts.Source].
func (*reply) Err() error { return nil }
