"""The samples that the generator makes for a graph."""

import numpy as np

from ortmatrix.collect.samples.generator import Generator
from ortmatrix.model.facts import required_inputs
from support import model


def generator_for(graph, *, dims=None, shapes=None, seed=0, **header):
    proto = model(graph, **header) if isinstance(graph, str) else graph
    return Generator(proto, required_inputs(proto.graph), dims=dims, shapes=shapes, seed=seed)


def samples(graph, **options):
    generator = generator_for(graph, **options)
    base = generator.first_that_fits()
    return [generator.make(recipe) for recipe in (base, *generator.ordinary(base))]


def edges(graph, **options):
    generator = generator_for(graph, **options)
    return {recipe.edge.when: generator.make(recipe) for recipe in generator.edges(generator.base)}


def pooled(made, name):
    return np.concatenate([sample[name].reshape(-1) for sample in made])
