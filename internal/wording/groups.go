package wording

// This file helps to say once what holds for many.

// GroupBy keeps the order in which the keys first come.
func GroupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, known := index[key]; !known {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}

// Distinct lists what the items say, once each.
func Distinct[T any](items []T, textOf func(T) string) (texts []string) {
	for _, group := range GroupBy(items, textOf) {
		texts = append(texts, textOf(group[0]))
	}
	return texts
}
