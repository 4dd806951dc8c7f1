import numpy as np

from core.synthetic.population import EXPRESSIONS, get_built_in_population


def test_sampled_people_vary_in_age_and_expression_offsets(template, rng):
    population = get_built_in_population()
    people = [population.sample_person(rng) for _ in range(200)]
    ages = [person.attributes["age_years"] for person in people]
    assert min(ages) < 5
    assert max(ages) > 70

    def create_face(person, label):
        strengths = population.sample_expression(person, label, rng)
        return template.subdivision @ population.create_head(person, strengths)

    def compute_offsets(person, label):
        return create_face(person, label) - create_face(person, "neutral")

    def measure_lip_gap_mm(label):
        return np.ptp(create_face(people[0], label)[template.landmarks[[62, 66]], 1])

    for label in sorted(set(EXPRESSIONS) - {"neutral"}):
        first_offsets = compute_offsets(people[0], label)
        second_offsets = compute_offsets(people[1], label)
        assert np.abs(first_offsets).max() > 2
        assert 0.7 < np.corrcoef(first_offsets.ravel(), second_offsets.ravel())[0, 1] < 0.999
    assert measure_lip_gap_mm("neutral") < 1.5
    assert measure_lip_gap_mm("surprise") > 6


def test_smiles_range_from_closed_to_toothy_at_a_natural_size(template, rng):
    population = get_built_in_population()
    widening_mm = []
    gaps_mm = []
    for _ in range(60):
        person = population.sample_person(rng)
        neutral, smiling = (
            template.subdivision[template.landmarks]
            @ population.create_head(person, population.sample_expression(person, label, rng))
            for label in ("neutral", "happiness")
        )
        widening_mm.append(np.ptp(smiling[[48, 54], 0]) - np.ptp(neutral[[48, 54], 0]))
        gaps_mm.append(smiling[62, 1] - smiling[66, 1])
    assert 5 < np.median(widening_mm) < 9
    assert min(gaps_mm) < 1
    assert max(gaps_mm) > 6
