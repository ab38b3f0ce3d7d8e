"""The TKE closure and sunlight, against MITgcm, an experiment and conservation."""

import numpy as np
import pytest
from stratified import DT, busy_sphere

from undertow.kernels import CPU
from undertow.model import (
    DAY,
    MDJWF,
    FPlane,
    HydrostaticModel,
    Numerics,
    RectilinearGrid,
    Simulation,
    Sunlight,
    TimeSeries,
    TKEMixing,
    WindStress,
)

# MITgcm's verification/vermix with input.ggl90, checkpoint 68a: statistics after 10 and 20 steps.
DZ = np.array([10] * 5 + [11, 12, 14, 16, 18, 21, 24, 27, 31, 35] + [40] * 11)
MITGCM = {
    "u": {
        "max": [0.068860889408803, 0.0050987846284065],
        "mean": [0.0010279249224075, -0.00026332119763916],
        "sd": [0.0081797384316002, 0.0023658831518623],
    },
    "v": {
        "min": [-0.076469965472683, -0.073259195373849],
        "mean": [-0.0011536394106537, -0.0020235417335466],
        "sd": [0.0090870247781534, 0.011288977304874],
    },
    "T": {
        "max": [9.0179675297733, 8.9712430787679],
        "min": [2.2039041781474, 2.2039347556325],
        "mean": [5.5619199709715, 5.561107013126],
        "sd": [2.0530739002449, 2.0517071367523],
    },
}


def column(arch, dz):
    box = {"x": (0, 1e4), "y": (0, 1e4), "topology": ("periodic", "periodic")}
    return RectilinearGrid(arch, (len(dz), 1, 1), z=-np.cumsum([0, *dz]), **box)


def test_twenty_steps_of_mitgcm(arch):
    model = HydrostaticModel(
        column(arch, DZ),
        tracers={"T": lambda x, y, z: 2 + 2e-5 * (699 + z) / (9.81 * 2e-4), "S": 35},
        equation_of_state=MDJWF(),
        coriolis=FPlane(1.4e-4),
        closure=TKEMixing(alpha=1, min_length=3),
        wind_stress=WindStress(0.1),
        heat_flux=TimeSeries([0, 216000], [175, 350]),
        numerics=Numerics(stratification="below", pressure="hydrostatic", tracer_forcing="forward"),
        gravity=9.81,
        density=999.8,
        ab2_offset=0.01,
    )
    for n, steps in enumerate((10, 20)):
        Simulation(model, dt=1200, stop_time=1200 * steps).run()
        for name, expected in MITGCM.items():
            values = model.field(name).to_numpy().ravel()
            mean = np.average(values, weights=DZ)
            spread = np.sqrt(np.average((values - mean) ** 2, weights=DZ))
            found = {"max": values.max(), "min": values.min(), "mean": mean, "sd": spread}
            for statistic, published in expected.items():
                assert found[statistic] == pytest.approx(published[n], rel=1e-9, abs=0), (
                    name,
                    statistic,
                )


def test_kato_phillips_deepening():
    """Price (1979) fits the experiment with a depth of 1.05 u* sqrt(t / N)."""
    model = HydrostaticModel(
        column(CPU(), [0.5] * 100),
        tracers={"T": lambda x, y, z: 20 + z * 1e-4 / (9.80616 * 1.67e-4)},
        closure=TKEMixing(),
        wind_stress=WindStress(1025 * 0.01**2),
    )
    for time in (DAY / 2, DAY):
        T = Simulation(model, dt=60, stop_time=time).run().tracers["T"].to_numpy().ravel()
        depth = 0.5 * (1 + np.argmin(np.diff(T)))
        assert depth == pytest.approx(1.05 * 0.01 * np.sqrt(time / 0.01), rel=0.05)
        assert model.field("mixed_layer_depth").item() == pytest.approx(depth, rel=0.35)


def test_sunlight_decays_as_published_and_loses_no_heat():
    model = HydrostaticModel(
        column(CPU(), [5] * 50), tracers={"T": 0}, forcing={"T": Sunlight(200, water_type="IB")}
    )
    warming = Simulation(model, dt=600, stop_time=600).run().tracers["T"].to_numpy().ravel()
    absorbed = np.cumsum(warming) * 5 * 1025 * 3994 / (200 * 600)
    depths = 5 * np.arange(1, 41)
    np.testing.assert_allclose(
        1 - absorbed[:40], 0.67 * np.exp(-depths) + 0.33 * np.exp(-depths / 17), atol=1e-14
    )
    assert absorbed[40] == pytest.approx(1) and not warming[41:].any()


def test_over_a_rough_floor_the_energy_stays_in_the_sea_and_above_its_floor():
    model = busy_sphere(CPU(), closure=TKEMixing(), vertical_mixing=None, convection=None)
    tke = Simulation(model, dt=DT, stop_time=5 * DT).run().field("tke").to_numpy()
    wet = model.grid.is_wet()
    assert tke[wet].min() >= 1e-7 and tke[1:].max() > 1e-5 and not tke[~wet].any()


def test_a_wind_that_is_a_series_stirs_as_the_same_steady_wind_does():
    def energy(taux):
        model = HydrostaticModel(
            column(CPU(), [0.5] * 100),
            tracers={"T": lambda x, y, z: 20 + 0.05 * z},
            closure=TKEMixing(),
            wind_stress=WindStress(taux),
        )
        return Simulation(model, dt=60, stop_time=180).run().field("tke").to_numpy()

    np.testing.assert_allclose(energy(TimeSeries([0, DAY], [0.1, 0.1])), energy(0.1), rtol=1e-12)
