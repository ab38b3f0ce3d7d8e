"""The re-entrant channel in Veros, on its JAX back end.

This is a script, for an environment of its own:

    python3 -m venv .venv/veros
    .venv/veros/bin/pip install -r benchmarks/ocean/veros-requirements.txt
    .venv/veros/bin/python benchmarks/ocean/with_veros.py STEPS

Once compiled it prints `ready` and the versions of Veros and JAX. Then, for each line of standard
input, it takes STEPS steps and prints the largest |u|, so that a caller can time it in turns.
"""

import argparse
import sys

import jax
import jax.numpy as jnp
import numpy as np
import veros
from jax import Array
from veros import logs, veros_kernel, veros_routine
from veros.state import VerosState

# Importing Veros's core freezes these, so they come first.
veros.runtime_settings.update(
    backend="jax",
    device="cpu",
    float_type="float64",
    linear_solver="scipy_jax",
    use_special_tdma=False,  # on a CPU, the compiled extension is slower than JAX's scans
    diskless_mode=True,
)
logs.setup_logging("warning", stream_sink=sys.stderr)

from veros.core import diffusion, momentum, thermodynamics, utilities  # noqa: E402

DAY = 86400.0
DT = 250.0
NX, NY, NZ = 48, 96, 32
DZ = 10 * 1.104 ** np.arange(NZ)[::-1]  # Veros counts levels from the bottom
LX, LY, LZ = 1000e3, 2000e3, DZ.sum()
HEAT_CAPACITY = 3992.0  # J kg-1 K-1

SETTINGS = {
    "nx": NX,
    "ny": NY,
    "nz": NZ,
    "dt_mom": DT,
    "dt_tracer": DT,
    "x_origin": LX / NX,  # the first cell's eastern face
    "y_origin": LY / NY,  # and its northern one
    "enable_cyclic_x": True,
    "eq_of_state_type": 1,  # linear, and its fixed alpha is the case's 1.67e-4
    "enable_hor_friction": True,
    "A_h": 500.0,
    "enable_biharmonic_friction": True,
    "A_hbi": 1e11,
    "enable_implicit_vert_friction": True,
    "enable_bottom_friction": True,
    "r_bot": LZ / (30 * DAY) / DZ[0],  # a rate in the bottom cell, not a speed
    "enable_tempsalt_sources": True,
    "enable_conserve_energy": False,
    "enable_streamfunction": False,  # the implicit free surface is faster
}


def stratification(z: Array) -> Array:
    """Return the initial temperature in °C at height `z`."""
    floor = np.exp(-LZ / 1000)
    return 8 * (jnp.exp(z / 1000) - floor) / (1 - floor)


@veros_kernel
def sponge(state: VerosState) -> Array:
    """Return the tendency that restores the temperature near the northern wall."""
    fields = state.variables
    inside = fields.maskT & (fields.yt[:, None] > LY - 100e3)
    return inside * (stratification(fields.zt) - fields.temp[..., fields.tau]) / (7 * DAY)


class Channel(veros.VerosSetup):
    """Arrays are indexed (x, y, z, time level), with halos in x and y."""

    @veros_routine
    def set_parameter(self, state: VerosState) -> None:
        """Apply `SETTINGS`."""
        state.settings.update(SETTINGS)

    @veros_routine
    def set_grid(self, state: VerosState) -> None:
        """Set even horizontal spacing, and stretched levels."""
        fields = state.variables
        fields.dxt = jnp.full_like(fields.dxt, LX / NX)
        fields.dyt = jnp.full_like(fields.dyt, LY / NY)
        fields.dzt = DZ

    @veros_routine
    def set_coriolis(self, state: VerosState) -> None:
        """Set a southern beta plane."""
        fields = state.variables
        fields.coriolis_t = jnp.full_like(fields.coriolis_t, -1e-4 + 1e-11 * fields.yt)

    @veros_routine
    def set_topography(self, state: VerosState) -> None:
        """Set a flat floor, and a wall with a gap."""
        fields = state.variables
        x, y = fields.xt[:, None], fields.yt
        wall, gap = (x > 470e3) & (x < 530e3), (y > 400e3) & (y < 1000e3)
        fields.kbot = jnp.where(wall & ~gap, 0, 1)  # the deepest wet level, from 1; 0 is land
        # Veros has just put each face midway between centres, which on these levels makes the
        # centres zigzag and lifts the top one out of the water. Put them midway between faces.
        fields.zt = fields.zw - DZ / 2
        fields.dzw = jnp.append(jnp.diff(fields.zt), DZ[-1])

    @veros_routine
    def set_initial_conditions(self, state: VerosState) -> None:
        """Set the tracers, the vertical mixing and the steady surface fluxes."""
        fields = state.variables
        y, wet = fields.yt, fields.maskT[..., None]
        fields.temp = jnp.full_like(fields.temp, wet * stratification(fields.zt)[:, None])
        # Under Veros's free surface only zero stays uniform. It costs the same to step.
        fields.salt = jnp.zeros_like(fields.salt)
        fields.kappaM = jnp.full_like(fields.kappaM, 3e-3)
        fields.kappaH = jnp.full_like(fields.kappaH, 5e-5)
        fields.surface_taux = 0.2 * jnp.sin(np.pi * y / LY) * fields.maskU[..., -1]
        upward = 10 * jnp.cos(3 * np.pi * y / LY) * (y < 5 * LY / 6) * fields.maskT[..., -1]
        fields.forc_temp_surface = -upward / (state.settings.rho_0 * HEAT_CAPACITY)

    @veros_routine
    def set_forcing(self, state: VerosState) -> None:
        """Update the sponge's tendency."""
        state.variables.temp_source = sponge(state)

    @veros_routine
    def set_diagnostics(self, state: VerosState) -> None:
        """Turn off all output."""
        state.diagnostics.clear()

    @veros_routine
    def after_timestep(self, state: VerosState) -> None:
        """Do nothing. Veros requires this method."""

    @veros_routine
    def step(self, state: VerosState) -> None:
        """Only the kernels that the case needs.

        Whatever the settings, Veros's own step also refills the eddy diffusivities, adjusts
        convection, diagnoses the surface density flux and the dissipation, and looks for NaNs.
        """
        fields = state.variables
        self.set_forcing(state)

        momentum.momentum(state)
        fields.u = utilities.enforce_boundaries(fields.u, True)
        fields.v = utilities.enforce_boundaries(fields.v, True)
        momentum.vertical_velocity(state)

        fields.update(thermodynamics.advect_temp_salt_enthalpy(state))
        fields.update(diffusion.tempsalt_sources(state))
        fields.update(thermodynamics.vertmix_tempsalt(state))
        fields.update(thermodynamics.calc_eq_of_state(state, fields.taup1))

        fields.itt += 1
        fields.taum1, fields.tau, fields.taup1 = fields.tau, fields.taup1, fields.taum1


def advance(model: Channel, steps: int) -> float:
    """Takes the steps, waits for them, and returns the largest |u|."""
    for _ in range(steps):
        model.step(model.state)
    fields = jax.block_until_ready(model.state.variables)
    return float(jnp.abs(fields.u[..., fields.tau]).max())


def main() -> None:
    """Compile the model, and then step it once for each line of standard input."""
    parser = argparse.ArgumentParser(description="Step the re-entrant channel in Veros.")
    parser.add_argument("steps", type=int, help="steps to take for each line of standard input")
    steps = parser.parse_args().steps

    model = Channel()
    model.setup()
    advance(model, 3)
    print("ready", veros.__version__, jax.__version__, flush=True)
    for _ in sys.stdin:
        print(advance(model, steps), flush=True)


if __name__ == "__main__":
    main()
