package model

// DetailsOf returns the settings that an engine's ranks share; zero if they are not known.
func DetailsOf(ranks []RankState) ConnectorDetails {
	for _, rank := range ranks {
		if rank.Details != nil {
			return *rank.Details
		}
	}
	return ConnectorDetails{}
}
