package schema_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"rate-limiting-go/plugin/schema"
)

type must = []schema.Constraint

var shop = schema.Plugin{
	Name: "shop",
	Fields: []schema.Field{
		{
			Name:     "prices",
			Type:     schema.Array,
			Required: true,
			Must:     must{schema.Length(1, 2)},
			Doc:      "What things cost.",
			Elements: &schema.Field{Type: schema.Integer, Must: must{schema.Between(1, 1e12)}},
		},
		{
			Name:     "weights",
			Type:     schema.Array,
			Elements: &schema.Field{Type: schema.Number},
			IfUnset:  "none",
			Doc:      "Kilos | pounds.",
		},
		{
			Name:    "delivery",
			Type:    schema.String,
			Default: "post",
			Must:    must{schema.OneOf("post", "courier")},
			Doc:     "How things travel.",
		},
		{Name: "insured", Type: schema.Boolean, Default: true, Doc: "Whether losses are paid."},
		{Name: "courier", Type: schema.Record, Doc: "Who carries them.", Fields: []schema.Field{
			{
				Name:          "token",
				Type:          schema.String,
				Referenceable: true,
				Must:          must{schema.Matches("digits", "^[0-9]+$")},
				Doc:           "The account's secret.",
			},
			{Name: "retries", Type: schema.Integer, Default: 3, Doc: "How often to ring."},
		}},
		{Name: "phone", Type: schema.String, Doc: "Whom the courier calls."},
	},
	Checks: append(schema.SameLength("prices", "weights", 2, "one weight for each price"), schema.Check{
		If:      "delivery",
		Is:      must{schema.OneOf("courier")},
		Then:    "phone",
		Must:    must{schema.Set},
		Refusal: "100% of couriers need a phone",
	}),
}

func fromJSON(t *testing.T, text string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestValidate(t *testing.T) {
	for config, want := range map[string]string{
		`{"prices": [1, 1e12]}`: "",
		`{"prices": [1], "weights": null, "delivery": null, "courier": null}`: "",
		`{"prices": [1], "courier": []}`:                                      "",
		`{"prices": [1], "courier": false}`:                                   "",
		`{"prices": [1], "courier": {"token": "{vault://env/token}"}}`:        "",

		`null`:                  "prices: is required",
		`[1]`:                   "config: must be a mapping of fields",
		`{"prices": 5}`:         "prices: must be a list (write it as a list of one)",
		`{"prices": {}}`:        "prices: must be 1 to 2 entries long",
		`{"prices": [1, null]}`: "prices[1]: is required",
		`{"prices": [0, 1.5]}`:  "prices[0]: must be from 1 to 1000000000000; prices[1]: must be a whole number",
		`{"prices": ["5"]}`:     "prices[0]: must be a whole number (remove the quotes)",

		`{"prices": [1], "insured": [true]}`: "insured: must be true or false (write the value alone, " +
			"not in a list)",
		`{"prices": [1], "phone": 555}`: "phone: must be a string (put it in quotes)",
		`{"prices": [1], "phone": ""}`:  "phone: must not be empty",
		`{"prices": [1], "insured": "{vault://e/x}"}`: "insured: must be true or false " +
			"(this field takes no vault reference)",
		`{"prices": [1], "delivery": "Cuorier"}`: "delivery: must be one of post, " +
			"courier (did you mean courier?)",
		`{"prices": [1], "delivery": "pigeon"}`: "delivery: must be one of post, courier",
		`{"prices": [1], "weight": [1]}`:        "weight: unknown field (did you mean weights?)",
		`{"prices": [1], "courier_token": "1"}`: "courier_token: unknown field " +
			"(did you mean token under courier?)",
		`{"prices": [1], "retries": 1}`:                "retries: unknown field (did you mean retries under courier?)",
		`{"prices": [1], "": null}`:                    `"": unknown field`,
		`{"prices": [1], "courier": {"token": "s3c"}}`: "courier.token: must be digits",
		`{"prices": [1], "weights": [1, 2]}`:           "weights: one weight for each price",
		`{"prices": [1], "delivery": "courier"}`:       "phone: 100% of couriers need a phone",
	} {
		var got string
		if _, err := shop.Validate(fromJSON(t, config)); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s\n got %q\nwant %q", config, got, want)
		}
	}
}

func TestATemplateFitsAnyField(t *testing.T) {
	later := schema.Template("later")
	v, err := shop.Validate(map[string]any{"prices": []any{later}, "weights": later, "delivery": later})
	if err != nil || v.String("delivery") != "later" {
		t.Fatalf("got %v, %v", v, err)
	}
}

func TestDecodeAppliesDefaultsAndKeepsKongsKeys(t *testing.T) {
	v, err := shop.Decode([]byte(`{"prices": [1e+12], "insured": null, "__plugin_id": "p1", "__seq__": 4}`))
	if err != nil {
		t.Fatal(err)
	}
	got := []any{
		v.Ints("prices"),
		v.Bool("insured"),
		v.String("delivery"),
		v.Record("courier").Int("retries"),
		v.Has("phone"),
		v.Extra("__plugin_id"),
	}
	if want := []any{[]int64{1e12}, true, "post", int64(3), false, "p1"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDecodeKnowsAnUnresolvedReference(t *testing.T) {
	for courier, want := range map[string]string{
		`{"token": "42", "$refs": {"token": "{vault://env/t}"}}`: "42",
		`{"token": "", "$refs": {"token": "{vault://env/t}"}}`:   "",
		`{"$refs": {"token": "{vault://env/t}"}}`:                "",
		`{"token": "{vault://env/t}"}`:                           "",
	} {
		v, err := shop.Decode([]byte(`{"prices": [1], "courier": ` + courier + `}`))
		if err != nil {
			t.Fatal(courier, err)
		}
		if r := v.Record("courier"); r.String("token") != want || r.Unresolved("token") != (want == "") {
			t.Errorf("%s: token %q, unresolved %v", courier, r.String("token"), r.Unresolved("token"))
		}
	}
}

func TestDecodeQuotesNoSecret(t *testing.T) {
	if _, err := shop.Decode([]byte(`{"token": s3cret}`)); err == nil || err.Error() != "config: not valid JSON" {
		t.Errorf("got %v", err)
	}
	v, err := shop.Decode([]byte(`{"prices": [1], "courier": {"token": "s3cret"}}`))
	const want = "courier.token: the value in the vault must be digits (the value is not used)"
	if err != nil || !v.Record("courier").Unresolved("token") || v.Problems().Error() != want {
		t.Errorf("got %v, %v", v.Problems(), err)
	}
}

func TestOnlyTheBridgeKnowsInvariantsAndItsOwnFields(t *testing.T) {
	p := schema.Plugin{Name: "shop", Fields: []schema.Field{
		{Name: "gift", Type: schema.Boolean, NeedsBridge: true},
		{Name: "shoes", Type: schema.Integer, Invariants: []schema.Invariant{{
			Name: "odd", Refusal: "must be even", Instead: "one is left over",
			Broken: func(v schema.Values) bool { return v.Int("shoes")%2 == 1 || v.Int("shoes") == 0 },
			Lua:    "\n\t\treturn r.shoes % 2 == 1",
		}}},
	}}
	lua, dump := string(p.KongLua()), string(p.KongJSON())
	if !strings.Contains(lua, "gift") || strings.Contains(dump, "gift") {
		t.Errorf("gift belongs in the Lua alone:\n%s\n%s", lua, dump)
	}

	odd := fromJSON(t, `{"shoes": 3}`)
	if _, err := p.Validate(odd); err == nil || err.Error() != "shoes: must be even" {
		t.Errorf("with the bridge: %v", err)
	}
	if _, err := p.WithoutBridge().Validate(odd); err != nil {
		t.Errorf("without the bridge: %v", err)
	}
	v, err := p.Tolerate(odd)
	if err != nil || v.Problems().Error() != "shoes: must be even (until then, one is left over)" {
		t.Errorf("tolerated: %v, %v", v.Problems(), err)
	}
	if _, err := p.Validate(map[string]any{"shoes": schema.Template("later")}); err != nil {
		t.Errorf("a template: %v", err)
	}
}

func TestKongJSON(t *testing.T) {
	dump := string(shop.KongJSON())
	for _, want := range []string{
		`"name":"shop"`,
		`{"protocols":{"default":["grpc","grpcs","http","https"]`,
		`"elements":{"between":[1,1000000000000],"type":"integer"},"len_max":2,"len_min":1,"required":true`,
		`"required":false,"type":"record"`,
		`"match_any":{"err":"must be digits","patterns":["^[0-9]+$"]},"referenceable":true`,
		`{"conditional":{"if_field":"delivery","if_match":{"one_of":["courier"],"required":true},` +
			`"then_err":"100%% of couriers need a phone","then_field":"phone","then_match":{"ne":null}}}`,
	} {
		if !strings.Contains(dump, want) {
			t.Errorf("no %s in\n%s", want, dump)
		}
	}
}

func TestReference(t *testing.T) {
	page := string(shop.Reference([]byte("# Shop\n" + schema.ReferenceMark + "stale")))
	for _, want := range []string{
		"# Shop\n" + schema.ReferenceMark + "\n## Fields\n",
		"| `prices` | list of 1 to 2: integer from 1 to 1000000000000 | required | What things cost. |\n",
		"| `weights` | list: number | none | Kilos \\| pounds. |\n",
		"| `delivery` | `post`, `courier` | `post` | How things travel. |\n",
		"## `courier`\n",
		"| `token` | digits, or a vault reference |  | The account's secret. |\n",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in\n%s", want, page)
		}
	}
	if again := string(shop.Reference([]byte(page))); again != page || strings.Contains(page, "stale") {
		t.Errorf("the generated part was not replaced:\n%s", again)
	}
}
